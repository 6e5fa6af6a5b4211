//! Static, categorical and boolean covariates.

use nsf_forecast::Choice;

use crate::common::{Workspace, column};
use crate::*;

fn choose_covariates(controls: &[&str], statics: &[&str]) -> Choice {
    let to_strings = |names: &[&str]| names.iter().map(|&name| name.into()).collect();
    Choice { controls: to_strings(controls), statics: to_strings(statics), ..Choice::default() }
}

/// The age is in the second row of each series alone.
fn build_panel() -> String {
    build_table("id,t,x,offer,open,sex,age", 40, |row| {
        let series = row / 10;
        let age = if row % 10 == 1 { (30 + series).to_string() } else { String::new() };
        let offer = ["none", "gift", "", "coupon"][row % 10 % 4];
        format!(
            "{series},{},{},{offer},{},{},{age}",
            row % 10,
            compute_value(row),
            ["TRUE", "false"][row % 2],
            ["m", "f"][series / 2]
        )
    })
}

#[test]
fn covariates_become_numeric_controls_in_groups() {
    let data = try_read(build_panel(), &choose_covariates(&["offer", "open"], &["sex", "age"])).unwrap();
    assert_eq!(data.columns().controls, ["offer=gift", "offer=coupon", "open", "sex=m", "age"]);
    let groups = data.columns().list_control_groups();
    assert_eq!(groups.iter().map(|group| group.indices.clone()).collect::<Vec<_>>(), [0..2, 2..3, 3..4, 4..5]);
    assert_eq!(data.columns().count_dynamic_controls(), 3);
    let expected = [[0, 0, 1, 1, 31], [1, 0, 0, 1, 31], [1, 0, 1, 1, 31], [0, 1, 0, 1, 31]];
    assert_eq!(data.records()[1].controls[..20], expected.concat().into_iter().map(f64::from).collect::<Vec<_>>());
}

#[test]
fn the_future_needs_known_levels_and_no_static_covariate() {
    let workspace = Workspace::with(build_panel());
    workspace.fit("--model linear --controls offer --static sex,age --values x");
    workspace.write("at.csv", "t,offer\n12,gift\n");
    assert_eq!(column(&workspace.forecast("--at at.csv"), "series"), ["0", "1", "2", "3"]);
    workspace.write("at.csv", "id,t,offer\n2,12,gift\n2,13,raffle\n");
    workspace.refuses(
        1,
        "forecast model --history data.csv --at at.csv",
        &["line 3, column offer", "raffle", "coupon"],
    );
}

#[test]
fn a_doubtful_covariate_is_refused() {
    assert_refused(
        build_panel(),
        &choose_covariates(&[], &["open"]),
        "line 3, column open: 0 differs from 1 in line 2",
    );
    assert_refused(build_panel().replacen(",gift,", ",Gift,", 1), &choose_covariates(&["offer"], &[]), "--case ignore");
    assert_refused(
        build_panel().replace(",33\n", ",\n"),
        &choose_covariates(&[], &["age"]),
        "missing in all of this series",
    );
}

#[test]
fn an_empty_cell_is_a_level_where_no_level_could_hold() {
    let build = |first: usize| {
        build_table("t,x,holiday", 12, move |row| {
            format!("{row},{},{}", compute_value(row), if row % 6 == first { "fair" } else { "" })
        })
    };
    let data = try_read(build(2), &choose_covariates(&["holiday"], &[])).unwrap();
    assert_eq!(data.records()[0].controls[..4], [0.0, 0.0, 1.0, 0.0]);
    assert_refused(build(0), &choose_covariates(&["holiday"], &[]), "no change or no level");
}
