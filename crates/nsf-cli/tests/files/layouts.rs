//! Headers, keys, long form, and columns that are no measurements.

use nsf_forecast::{Choice, Duplicates, ParseOptions};

use crate::common::{Workspace, column, numbers};
use crate::*;

fn build_rows(header: &str) -> String {
    build_table(header, 20, |row| format!("{},{},{}", format_day(row), compute_value(row), compute_value(row + 40)))
}

#[test]
fn extra_header_rows_are_no_data_and_make_names_distinct() {
    let cases = [
        ("Price,Close,High\nTicker,XYZ,XYZ\nDate,,", ["Close", "High"]),
        ("Price,Close,Close\nTicker,XYZ,ABC\nDate,,", ["XYZ", "ABC"]),
        ("date,depth,flow\n,m,1000 m3/s", ["depth", "flow"]),
        ("date,Sales,\n,North,South", ["Sales North", "Sales South"]),
        (",North,South\ndate,sales,sales", ["North sales", "South sales"]),
        ("Date,2024-02-01\nSource,a gauge\n\nobserved,depth,flow", ["depth", "flow"]),
        ("# no header", ["column2", "column3"]),
    ];
    for (header, expected) in cases {
        let data = read_default(build_rows(header) + "Source: an office\n");
        assert_eq!(read_default(build_rows(header).replace(',', "\t")), data);
        assert_eq!(data.columns().values, expected);
        assert_eq!(data.records(), read_default(build_rows("date,x,y")).records(), "{header}");
    }
}

#[test]
fn quotes_of_several_tickers_have_a_variable_for_each_pair() {
    let header = "Price,Close,Close,Low,Low\nTicker,XYZ,ABC,XYZ,ABC\nDate,,,,";
    let data = read_default(build_table(header, 10, |row| format!("{},4,3,2,1", format_day(row))));
    assert_eq!(data.columns().values, ["Close XYZ", "Close ABC", "Low XYZ", "Low ABC"]);
}

#[test]
fn a_name_that_starts_with_a_hash_is_no_comment() {
    let text = build_table("series,date,x", 18, |row| {
        format!(
            "{},{} 2021,{}",
            ["#7 Quay Rd", "Market"][row / 9],
            &"JanFebMarAprMayJunJulAugSep"[row % 9 * 3..][..3],
            compute_value(row)
        )
    });
    let data = read_default(text + "# Market,Oct 2021,99\n#a note\n");
    assert_eq!(list_series_names(&data), ["#7 Quay Rd", "Market"]);
    assert_eq!(data.counts().rows, 18);
}

fn build_long(heading: &str, is_staggered: bool) -> String {
    build_table(&format!("time,{heading},value"), 60, |row| {
        let time = if is_staggered { row } else { row / 2 };
        format!("{time},{},{}", ["wind", "load"][row % 2], compute_value(row) + [0.0, 500.0][row % 2])
    })
}

#[test]
fn long_form_gives_a_variable_for_each_name() {
    let wide = build_table("time,load,wind", 30, |row| {
        format!("{row},{},{}", compute_value(2 * row + 1) + 500.0, compute_value(2 * row))
    });
    assert_eq!(read_default(build_long("variable", false)).records(), read_default(wide).records());
    assert_eq!(read_default(build_long("variable", true)).counts().missing_cells, 60);
    for is_staggered in [false, true] {
        let workspace = Workspace::with(build_long("kind", is_staggered));
        workspace.refuses(1, "fit data.csv --out model", &["--variable kind"]);
        workspace.fit("--model linear --variable kind");
        let forecast = workspace.forecast("--horizon 1");
        assert_eq!(column(&forecast, "variable"), ["load", "wind"]);
        assert!((510.0..520.0).contains(&numbers(&forecast, "mean")[0]), "{forecast}");
    }
}

#[test]
fn in_long_form_a_variable_may_be_a_control_or_left_out() {
    let workspace = Workspace::with(build_long("variable", false) + "3,door,open\n");
    assert!(workspace.fit("--model linear --controls wind").contains("not used    door"));
    workspace.write("at.csv", "time,wind\n31,12\n");
    assert_eq!(column(&workspace.forecast("--at at.csv"), "variable"), ["load"]);
    let choice = Choice { values: vec!["wind".into()], ..Choice::default() };
    assert_eq!(try_read(build_long("variable", false), &choice).unwrap().columns().values, ["wind"]);
}

#[test]
fn a_key_may_have_several_columns() {
    let workspace = Workspace::with(build_table("date,outlet,goods,units", 80, |row| {
        format!(
            "{},{},{},{}",
            format_day(row / 4),
            ["N", "S"][row % 2],
            ["tea", "rye"][row / 2 % 2],
            compute_value(row)
        )
    }));
    workspace.refuses(1, "fit data.csv --out model", &["--series outlet,goods"]);
    workspace.fit("--model linear --series outlet,goods");
    assert_eq!(column(&workspace.forecast("--horizon 1d"), "series"), ["N/rye", "N/tea", "S/rye", "S/tea"]);
    for at in ["goods,outlet,date\ntea,S,2024-02-01", "series,time\nS/tea,2024-02-01"] {
        workspace.write("at.csv", at);
        assert_eq!(column(&workspace.forecast("--at at.csv"), "series"), ["S/tea"]);
    }
    workspace.write("at.csv", "outlet,date\nS,2024-02-01");
    workspace.refuses(1, "forecast model --history data.csv --at at.csv", &["no column goods"]);
}

fn build_tracks() -> String {
    build_table("No,fix-id,timestamp,lon,lat,collar,bird-identifier", 30, |row| {
        let bird = row / 10;
        let time = format!("{} 00:00:{row:02}", format_day(row % 10));
        format!(
            "{},{},{time},{},{},{},{}",
            row + 1,
            7000 + 3 * row,
            compute_value(row),
            compute_value(row + 50),
            81 + bird,
            ["A", "B", "C"][bird]
        )
    })
}

#[test]
fn identifiers_are_not_forecast_and_not_merged_away() {
    assert_refused(build_tracks(), &Choice::default(), "--series bird-identifier");
    assert_eq!(try_read(build_tracks(), &choose_series("bird-identifier")).unwrap().columns().values, ["lon", "lat"]);
    assert_eq!(try_read(build_tracks(), &choose_series("none")).unwrap().counts().series, 1);
    // Only the file's blocks show that these are series.
    assert_refused(build_tracks().replace("bird-identifier", "bird"), &Choice::default(), "--series bird");
}

#[test]
fn an_id_for_each_row_is_no_series_and_a_second_key_is_asked_for() {
    let numbered = read_default(build_table("id,t,x", 20, |row| format!("{},{row},{}", row + 500, compute_value(row))));
    assert_eq!(numbered.counts().series, 1);
    assert_eq!(numbered.columns().values, ["x"]);
    let text =
        build_table("site,probe_id,t,x", 40, |row| format!("{},{},{row},{}", row / 20, row % 2, compute_value(row)));
    assert_refused(text, &choose_series("site"), "--series site,probe_id");
}

#[test]
fn an_ordinary_category_or_count_is_not_taken_for_a_key() {
    let text = build_table("date,weather,day_name,price index,x", 28, |row| {
        let weekday = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"][row % 7];
        format!(
            "{},{},{weekday},{},{}",
            format_day(row),
            ["dry", "wet"][row * row % 3],
            100 + row * row % 7,
            compute_value(row) + (row % 7 * 100) as f64
        )
    });
    assert_eq!(read_default(text).columns().values, ["price index", "x"]);
    let readings =
        build_table("read_on,meter,1550,1600,1650", 10, |row| format!("{},{},1,2,3", format_day(row), 900 + 7 * row));
    assert_eq!(read_default(readings).columns().values, ["meter", "1550", "1600", "1650"]);
}

#[test]
fn a_history_of_several_entities_is_not_merged_for_a_model_of_one() {
    let build = |other: &'static str| {
        build_table("entity_id,state,changed", 20, move |row| {
            format!("{},{},{}", ["hall", other][row % 2], compute_value(row), format_day(row))
        })
    };
    let workspace = Workspace::with(build("hall"));
    workspace.fit("--model linear");
    workspace.write("data.csv", build("attic"));
    workspace.refuses(1, "forecast model --history data.csv --horizon 1d", &["line 3, column entity_id", "--series"]);
}

#[test]
fn lists_take_names_that_contain_commas() {
    let split = |list: &str| list.split(',').map(String::from).collect::<Vec<_>>();
    let wide = build_table("time,\"town, county\",shop,\"sales, net\",sales,\"cost, GBP\"", 40, |row| {
        let [net, gross, cost] = [0, 50, 100].map(|offset| compute_value(row + offset));
        format!("{},{},{},{net},{gross},{cost}", row / 4, ["York", "Hull"][row % 2], ["a", "b"][row / 2 % 2])
    });
    let choice = Choice {
        values: split("sales, net,sales"),
        controls: split("cost, GBP"),
        log: split("Sales,net"),
        ..choose_series("town, county,shop")
    };
    let data = try_read(&wide, &choice).unwrap();
    assert_eq!(list_series_names(&data), ["Hull/a", "Hull/b", "York/a", "York/b"]);
    assert_eq!(data.columns().values, ["sales, net", "sales"]);
    assert_eq!(data.columns().controls, ["cost, GBP"]);
    assert_eq!(data.columns().log, ["sales, net"]);

    let long = build_table("time,indicator,value", 40, |row| {
        format!("{},{},{}", row / 2, ["\"Population,total\"", "area"][row % 2], compute_value(row))
    });
    let workspace = Workspace::with(long);
    workspace.fit("--model linear --values Population,total --bounds Population,total=0:30");
    let forecast = workspace.forecast("--horizon 1");
    assert!(forecast.contains("\"Population,total\"") && !forecast.contains("area"), "{forecast}");
}

#[test]
fn years_or_dates_as_headings_become_rows() {
    let build = |format_heading: fn(usize) -> String| {
        let headings: Vec<String> = (0..15).map(format_heading).collect();
        build_table(
            &format!("\"Source\",\"An office\",\n\nNation,Code,Indicator Name,{},", headings.join(",")),
            4,
            |row| {
                let cells: Vec<String> = (0..15).map(|index| compute_value(15 * row + index).to_string()).collect();
                format!(
                    "{},{},{},",
                    ["Arland,ARL", "Borland,BOR"][row / 2],
                    ["output", "trade"][row % 2],
                    cells.join(",")
                )
            },
        )
    };
    let years = build(|index| (2001 + index).to_string());
    let data = read_default(&years);
    assert_eq!(list_series_names(&data), ["Arland", "Borland"]);
    assert_eq!(data.columns().values, ["output", "trade"]);
    assert_eq!(data.records()[1].values[2..4], [compute_value(31), compute_value(46)]);
    assert_eq!(forecast_times(years, "", "--horizon 2y"), ["2017"; 4]);
    assert_eq!(
        format_time_range(&read_default(build(|index| format!("1/{}/20", index + 1)))),
        ["01/01/20", "01/15/20"]
    );
}

#[test]
fn different_values_at_one_time_follow_the_rule_that_is_given() {
    let text = "t,x\n1,2\n2,3\n2,4\n2,8\n";
    assert_refused(text, &Choice::default(), "--duplicates");
    for (rule, expected) in [(Duplicates::First, 3.0), (Duplicates::Last, 8.0), (Duplicates::Mean, 5.0)] {
        let data = read_with_options(text, ParseOptions { duplicates: Some(rule), ..ParseOptions::default() });
        assert_eq!(data.records()[0].values, [2.0, expected]);
    }
}
