//! The public irregular panels against the benchmark's published counts, and the errors of two trivial forecasts.
//! These tests need the data files, so they run under `cargo test -- --ignored`.

use nsf_base::statistics::mean;
use nsf_datasets::Manifest;
use nsf_datasets::irregular::{Panel, Part, TARGET_ROW_COUNT, physionet, ushcn};

fn fetch_bytes(name: &str) -> Vec<u8> {
    Manifest::public().unwrap().fetch_file(name).unwrap().1
}

/// Series, rows, values, the first split's three parts, and the most targets of a series.
fn count_items(panel: &Panel) -> [usize; 7] {
    let [train, validation, test] =
        [Part::Train, Part::Validation, Part::Test].map(|part| panel.select_records(0, part).len());
    let rows = panel.records.iter().map(|record| record.times.len()).sum();
    let values = panel.records.iter().flat_map(|record| &record.values).filter(|value| !value.is_nan()).count();
    let targets = panel.records.iter().map(|record| record.list_targets(panel.cutoff, TARGET_ROW_COUNT).len()).max();
    [panel.records.len(), rows, values, train, validation, test, targets.unwrap()]
}

/// The test MSE of zero and of the last value, averaged over the splits. USHCN's figures include series with no context.
fn assert_trivial_errors(panel: &Panel, needs_context: bool, expected: [f64; 2]) {
    for (last_weight, expected) in [0.0, 1.0].into_iter().zip(expected) {
        let compute_mse = |split: usize| {
            let mut errors = Vec::new();
            for record in panel.select_records(split, Part::Test) {
                let future = record.find_future_rows(panel.cutoff, TARGET_ROW_COUNT);
                if needs_context && future.start == 0 {
                    continue;
                }
                for channel in 0..panel.channels.len() {
                    let get_value = |row| Some(record.get_row(row)[channel]).filter(|value| !value.is_nan());
                    let last = (0..future.start).rev().find_map(get_value).unwrap_or(0.0);
                    errors
                        .extend(future.clone().filter_map(get_value).map(|value| (value - last_weight * last).powi(2)));
                }
            }
            mean(errors)
        };
        let error = mean((0..panel.splits.len()).map(compute_mse));
        assert!((error - expected).abs() < 5e-4, "{error} against {expected}");
    }
}

#[test]
#[ignore = "needs the public data"]
fn ushcn_matches_the_benchmark() {
    let panel = ushcn::parse(&fetch_bytes(ushcn::FILES[0])).unwrap();
    assert_eq!(count_items(&panel), [1114, 350_665, 386_068, 801, 201, 112, 6]);
    assert_eq!(panel.splits.len(), 5);
    assert_trivial_errors(&panel, false, [0.714, 0.574]);
    // The benchmark has 1,840 test values. `list_targets` omits the 9 of the three stations with no context.
    let test_records = (0..5).flat_map(|split| panel.select_records(split, Part::Test));
    let target_count: usize =
        test_records.map(|record| record.list_targets(panel.cutoff, TARGET_ROW_COUNT).len()).sum();
    assert_eq!(target_count, 1831);
}

#[test]
#[ignore = "needs the public data"]
fn physionet_matches_the_benchmark() {
    let panel = physionet::parse(&physionet::FILES.map(fetch_bytes)).unwrap();
    assert_eq!(count_items(&panel), [11_981, 526_841, 3_783_687, 8146, 2037, 1798, 53]);
    let target_counts =
        panel.records.iter().map(|record| record.list_targets(panel.cutoff, TARGET_ROW_COUNT).len() as f64);
    assert!((mean(target_counts) - 19.86).abs() < 0.005);
    assert_trivial_errors(&panel, true, [0.788, 0.403]);
}
