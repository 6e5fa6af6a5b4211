//! Parquet's column types, in a file that pyarrow wrote (`stored/make_types.py`).

use std::path::Path;

use nsf_data::{DAY, ParseOptions, Table};
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

const STORED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/types.parquet");

fn stored() -> Table {
    Table::read(Path::new(STORED), &[], ParseOptions::default()).unwrap()
}

#[test]
fn decimals_and_half_floats_are_numbers() {
    let table = stored();
    for name in ["decimal32", "decimal64", "decimal128", "decimal256", "half"] {
        let column = table.require_column(name).unwrap();
        let numbers = table.read_numbers(column).unwrap();
        assert!(table.is_numeric(column) && numbers[1].is_nan(), "{name}");
        assert_eq!([numbers[0], numbers[2], numbers[3]], [1.25, -300.0, 0.0], "{name}");
    }
}

#[test]
fn names_keep_every_digit() {
    let table = stored();
    let labels = |name| table.read_labels(table.require_column(name).unwrap()).unwrap().levels;
    assert_eq!(labels("long_id"), ["100000000000000000001", "100000000000000000000", "0"]);
    assert_eq!(labels("uuid"), ["80000000-0000-0000-0000-000000000005", "80000000-0000-0000-0000-0000000000ff"]);
    assert_eq!(labels("json"), ["1", "2"]);
}

#[test]
fn a_time_of_day_joins_its_date() {
    let table = stored();
    let clock = table.require_column("clock").unwrap();
    assert!(table.holds_times_of_day(clock));
    for name in ["day", "midnight"] {
        let times = table
            .read_times(&[table.require_column(name).unwrap(), clock], &table.read_key(&[]).unwrap(), None)
            .unwrap()
            .times;
        assert_eq!(times, [0.0, 34_200.0, 34_201.25, 86_399.0].map(|seconds| 19_753.0 * DAY + seconds), "{name}");
    }
}

#[test]
fn a_nested_column_is_passed_over_and_refused_if_it_is_asked_for() {
    let table = stored();
    for name in ["struct", "list", "pair", "map"] {
        let column = table.require_column(name).unwrap();
        let errors = [table.read_numbers(column).map(drop), table.read_labels(column).map(drop)];
        let names_it = |error: anyhow::Error| error.to_string().contains(&format!("{name} holds neither"));
        assert!(!table.is_numeric(column) && errors.into_iter().all(|result| result.is_err_and(names_it)), "{name}");
    }
}

#[test]
fn record_batches_give_the_table_of_their_file() {
    let reader = ParquetRecordBatchReader::try_new(std::fs::File::open(STORED).unwrap(), 3).unwrap();
    let batches: Vec<_> = reader.map(Result::unwrap).collect();
    let table = Table::from_batches("the table", &batches, ParseOptions::default()).unwrap();
    let expected = stored();
    assert_eq!(table.names(), expected.names());
    for column in 0..table.names().len() {
        let [actual, expected] = [&table, &expected].map(|table| format!("{:?}", table.read_labels(column).ok()));
        assert_eq!(actual, expected);
    }
}
