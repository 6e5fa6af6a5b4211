//! File formats, encodings and cells.

use std::io::Write;
use std::process::Stdio;

use flate2::write::GzEncoder;
use nsf_forecast::{Choice, Decimal, ParseOptions};

use crate::common::{Workspace, clean};
use crate::*;

fn build_daily(header: &str, format_cells: impl Fn(usize) -> String) -> String {
    build_table(header, 20, |row| format!("{},{}", format_day(row), format_cells(row)))
}

fn build_plain() -> String {
    build_daily("date,x", |row| compute_value(row).to_string())
}

fn compress(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn gzip_json_and_whitespace_give_the_result_of_csv() {
    let plain = build_plain();
    let objects: Vec<String> =
        (0..20).map(|row| format!(r#"{{"date": "{}", "x": {}}}"#, format_day(row), compute_value(row))).collect();
    let (first_half, second_half) = plain.split_at(100);
    let variants = [
        compress(&plain),
        [compress(first_half), compress(second_half)].concat(),
        compress(&objects.join("\n")),
        format!("\u{feff}{}", objects.join("\r\n\r\n")).into(),
        format!("[\n{}\n]", objects.join(",\n")).into(),
        plain.replace(',', " ").into(),
        format!("Readings of one gauge\n\n{}", plain.replace(',', " \t  ").replace('\n', " \r\n  ")).into(),
        format!("# from the gauge\n# {}", plain.replace(',', "   ")).into(),
    ];
    for variant in variants {
        assert_eq!(read_default(&variant), read_default(&plain), "{}", String::from_utf8_lossy(&variant));
    }
}

#[test]
fn a_broken_file_of_each_format_is_refused_with_its_cause() {
    let cases: [(&[u8], &str); 6] = [
        (&compress(&build_plain())[..60], "no complete gzip file"),
        (&read_stored("one-sheet.xlsx")[..3000], "no complete xlsx workbook"),
        (
            b"{\"t\": 1, \"x\": 2}\n{\"t\": 2, \"x\": NaN}\n",
            "line 2 column 15; write one object on each line, with null",
        ),
        (b"t x y\n1 2 3\n2 4\n3 5 6\n", "line 3 has 2 cells, but the header has 3; write NA"),
        (b"t,x,note\n1,2,\n2,3,\"open\n3,4,\n", "line 3 opens a quote"),
        (b"when,x,y\n2024-01-01,1,5,2,5\n2024-01-02,1,7,2,5\n", "line 2 has 5 cells, but the header has 3"),
    ];
    cases.into_iter().for_each(|(data, expected)| assert_refused(data, &Choice::default(), expected));
}

#[test]
fn json_keys_may_be_nested_absent_or_in_any_order() {
    let text =
        "{\"t\":1,\"b\":1.125,\"tags\":{\"host\":\"h\"}}\n{\"tags\":{\"host\":\"h\"},\"a\":\"2,5\",\"b\":null,\"t\":2}";
    let data = try_read(text, &choose_series("tags.host")).unwrap();
    assert_eq!(data.columns().values, ["b", "a"]);
    assert_eq!(format!("{:?}", data.records()[0].values), "[1.125, NaN, NaN, 2.5]");
}

#[test]
fn standard_input_gives_the_result_of_a_file() {
    let workspace = Workspace::with(clean());
    workspace.fit("--model linear");
    let run_piped = |arguments: &str| {
        let mut child = workspace
            .command(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(&compress(&clean())).unwrap();
        String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap()
    };
    run_piped("fit - --out piped --steps 40 --model linear");
    assert_eq!(run_piped("forecast piped --history - --horizon 5"), workspace.forecast("--horizon 5"));
}

#[test]
fn a_workbook_is_read_from_its_sheet_with_a_table() {
    let data = read_default(read_stored("one-sheet.xlsx"));
    assert_eq!(format_time_range(&data), ["2024-03-01", "2024-03-12"]);
    // The decimal commas in a column of text do not apply to typed numbers.
    assert_eq!(data.records()[0].values[..4], [1.125, 2.5, 2.5, 2.5]);
    assert_refused(read_stored("two-sheets.xlsx"), &Choice::default(), "--sheet North");
    let options = ParseOptions { sheet: Some("south".into()), ..ParseOptions::default() };
    assert_eq!(read_with_options(read_stored("two-sheets.xlsx"), options).records()[0].values[0], 11.25);
}

#[test]
fn hdf5_fill_values_are_missing_and_its_size_is_checked_first() {
    let data = read_default(read_stored("filled.h5"));
    assert_eq!(format!("{:?}", &data.records()[0].values[..8]), "[1.125, NaN, 2.5, 10.5, 1.75, 11.0, NaN, 11.5]");
    assert_refused(read_stored("oversized.h5"), &Choice::default(), "the limit is 100000000 cells");
}

#[test]
fn an_encoding_is_asked_for_and_then_kept_with_the_model() {
    let text = build_plain().replace(",x", ",Höhe");
    let workspace = Workspace::with(text.chars().map(|character| character as u8).collect::<Vec<_>>());
    workspace.refuses(1, "fit data.csv --out model", &["line 1", "--encoding windows-1252"]);
    workspace.fit("--model linear --encoding latin-1");
    let forecast = workspace.forecast("--horizon 1d");
    assert!(forecast.contains(",Höhe,"), "{forecast}");
    workspace.write("data.csv", &text);
    assert_eq!(workspace.forecast("--horizon 1d"), forecast);
}

#[test]
fn words_and_numbers_for_a_missing_value_are_asked_for() {
    let build = |words: [&'static str; 3]| {
        build_daily("date,x", move |row| {
            words.get(row).map_or_else(|| compute_value(row).to_string(), |&word| word.into())
        })
    };
    let text = build(["offline", "unknown", "-999.0"]);
    assert_refused(&text, &Choice::default(), "--missing offline,unknown");
    let missing = ["offline", "unknown", "-999"].map(String::from).into();
    let data = read_with_options(&text, ParseOptions { missing, ..ParseOptions::default() });
    assert_eq!(data.records(), read_default(build([""; 3])).records());
    assert_eq!(forecast_times(text, "--missing -999,offline,unknown", "--horizon 1d"), ["2024-01-21"]);
}

#[test]
fn another_column_settles_the_decimal_mark() {
    let build = |other: &'static str| {
        build_table("date\tturnover\tprice", 20, move |row| {
            format!("{}\t{}\t{other}", format_day(row), ["995", "1.012"][row % 2])
        })
    };
    assert_eq!(read_default(build("4,5")).records()[0].values[..3], [995.0, 4.5, 1012.0]);
    assert_eq!(read_default(build("4.5")).records()[0].values[2], 1.012);
    assert_refused(build("4"), &Choice::default(), "--decimal comma");
    let options = ParseOptions { decimal: Some(Decimal::Comma), ..ParseOptions::default() };
    assert_eq!(read_with_options(build("4"), options).records()[0].values[2], 1012.0);
}

#[test]
fn a_unit_is_dropped_only_if_all_cells_share_it() {
    for unit in [" °C", "kg", " m3/s", "%", "\u{a0}µg/m³"] {
        let text = build_daily("date,x", |row| format!("{}{unit}", compute_value(row)));
        assert_eq!(read_default(text), read_default(build_plain()), "{unit}");
    }
    let mixed = build_daily("date,x", |row| format!("{} {}", compute_value(row), if row == 7 { "g" } else { "kg" }));
    assert_refused(mixed, &Choice::default(), "line 9, column x");
}
