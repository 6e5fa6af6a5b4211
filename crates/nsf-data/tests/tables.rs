//! Cells, dates and spans, each against the value that it must have; and arbitrary text, which must never panic.

use nsf_data::{DAY, DateOrder, Decimal, ParseOptions, Span, Table, TimeFormat};
use proptest::prelude::*;

/// 2024-01-31T00:00:00Z
const JANUARY_31: f64 = 19_753.0 * DAY;

fn read_table(text: &str, options: ParseOptions) -> anyhow::Result<Table> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, text)?;
    Table::read(file.path(), &[], options)
}

fn times(cells: &[&str], dates: Option<DateOrder>) -> Result<(Vec<f64>, TimeFormat), String> {
    let table = read_table(
        &format!("date\tx\n{}\t1\n", cells.join("\t1\n")),
        ParseOptions { dates, ..ParseOptions::default() },
    )
    .unwrap();
    table
        .read_times(&[0], &table.read_key(&[]).unwrap(), None)
        .map(|column| (column.times, column.format))
        .map_err(|error| error.to_string())
}

#[test]
fn each_spelling_gives_its_instant_and_is_written_back() {
    let days = [
        "2024-01-31",
        "2024/01/31",
        "31/01/2024",
        "01/31/2024",
        "31.01.2024",
        "31-Jan-2024",
        "31-Jan-24",
        "31 January 2024",
        "January 31, 2024",
        "20240131",
        "01/31/24",
    ];
    let others = [
        ("2024-01-31T06:30:00", 6.5),
        ("2024-01-31 06:30", 6.5),
        ("2024-01-31T06:30:00Z", 6.5),
        ("2024-01-31T08:30:00+02:00", 6.5),
        ("2024-01-31 01:30:00 -0500", 6.5),
        ("01/31/2024 06:30 PM", 18.5),
        ("2024-01-31T00:00:01.8", 0.0005),
        ("2024-02", 24.0),
        ("February 2024", 24.0),
        ("2024Q2", 61.0 * 24.0),
        ("2024-W05", -48.0),
    ];
    for (cell, hours) in days.map(|day| (day, 0.0)).into_iter().chain(others) {
        let (times, clock) = times(&[cell], None).unwrap();
        assert!((times[0] - JANUARY_31 - 3600.0 * hours).abs() < 1e-6, "{cell}");
        assert_eq!(clock.write(times[0]).unwrap(), cell);
    }
}

#[test]
fn a_doubtful_date_is_settled_by_its_column_or_the_caller_and_otherwise_refused() {
    assert_eq!(times(&["1/2/2024", "13/2/2024"], None).unwrap().0[0], JANUARY_31 + DAY);
    assert_eq!(times(&["2/1/2024", "2/13/2024"], None).unwrap().0[0], JANUARY_31 + DAY);
    assert_eq!(times(&["02/01/2024"], Some(DateOrder::Mdy)).unwrap().0[0], JANUARY_31 + DAY);
    let refused: [(&[&str], &str); 5] = [
        (&["01/02/2024", "01/03/2024"], "dates="),
        (&["13/01/2024", "01/14/2024"], "line 3"),
        (&["2024-02-30"], "line 2"),
        (&["2024-01-01T00:00Z", "2024-01-01T01:00"], "time zone"),
        (&["31/01/58"], "century"),
    ];
    for (cells, named) in refused {
        assert!(times(cells, None).unwrap_err().contains(named), "{cells:?}");
    }
}

#[test]
fn calendar_spans_keep_month_ends_and_finer_steps_get_a_time_of_day() {
    let clock = times(&["2024-01-31"], None).unwrap().1;
    let later = |from: f64, span: &str, month_ends| {
        let time = clock.after(from, span.parse().unwrap(), 1, month_ends).unwrap();
        clock.fitting([time].into_iter()).write(time).unwrap()
    };
    assert_eq!(
        [later(JANUARY_31, "1mo", false), later(JANUARY_31, "1y", false), later(JANUARY_31, "36h", false)],
        ["2024-02-29", "2025-01-31", "2024-02-01 12:00:00"]
    );
    assert_eq!([false, true].map(|ends| later(JANUARY_31 + 29.0 * DAY, "1mo", ends)), ["2024-03-29", "2024-03-31"]);
    // From Saturday 3 February.
    let saturday = JANUARY_31 + 3.0 * DAY;
    let business_days = [-1, 1, 6].map(|count| clock.after(saturday, Span::BusinessDays(1), count, false).unwrap());
    assert_eq!(business_days, [-1.0, 2.0, 9.0].map(|days| saturday + days * DAY));
    assert!(["0", "-1d", "1.5b", "3m", "d", "1e999", "nan"].iter().all(|span| span.parse::<Span>().is_err()));
}

#[test]
fn numbers_follow_their_columns_decimal_mark() {
    let read = |separator: char, cells: &[&str], decimal| {
        let rows: String = cells.iter().map(|cell| format!("1{separator}\"{cell}\"\n")).collect();
        read_table(&format!("date{separator}x\n{rows}"), ParseOptions { decimal, ..ParseOptions::default() })
            .unwrap()
            .read_numbers(1)
            .map_err(|error| error.to_string())
    };
    assert_eq!(
        read(',', &["1,234.5", "$2", "(3)", "−4", "5e-1", "1.234"], None).unwrap(),
        [1234.5, 2.0, -3.0, -4.0, 0.5, 1.234]
    );
    assert_eq!(read(';', &["1.234,5", "1 234", "0,125", "1,5E+2"], None).unwrap(), [1234.5, 1234.0, 0.125, 150.0]);
    assert_eq!(
        [read(';', &["1,234"], None), read('\t', &["1.234"], None), read(',', &["1,234"], Some(Decimal::Comma))]
            .map(Result::unwrap),
        [[1.234]; 3]
    );
    assert!(
        [read(',', &["1,234"], None), read(';', &["1.234"], None)]
            .iter()
            .all(|read| read.as_ref().unwrap_err().contains("decimal="))
    );
    assert!(read(';', &["1.5", "2,5"], None).unwrap_err().contains("line 3"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(0), failure_persistence: None, cases: 1000, ..ProptestConfig::default() })]

    #[test]
    fn any_text_is_a_table_or_an_error(text in "(date|x|year|month|[,;\t]|\n|\r\n|\"|#| |[0-9]{1,4}|[-/.:TQé]){0,40}") {
        if let Ok(table) = read_table(&text, ParseOptions::default()) {
            let sequences = table.read_key(&[]).unwrap();
            if let Ok(first) = table.find_time_column(&[], &sequences) {
                let times = table.read_times(&table.list_time_columns(first, &[], &sequences), &sequences, None);
                prop_assert!(times.map_or(true, |all| all.times.len() == table.count_rows()));
            }
            for column in 0..table.names().len() {
                let lengths = [table.read_numbers(column).map(|all| all.len()), table.read_times(&[column], &sequences, None).map(|all| all.times.len())];
                prop_assert!(lengths.into_iter().flatten().all(|length| length == table.count_rows()));
            }
        }
    }

    #[test]
    fn any_text_is_a_positive_span_or_an_error(text in "[-0-9.eé ]{0,6}(s|mo|y|w|m)?") {
        prop_assert!(text.parse::<Span>().map_or(true, |span| span.length() > 0.0));
    }

    #[test]
    fn quoted_labels_come_back_as_they_were(label in "[a-z]([a-z,;\"\n#|<é ]{0,8}[a-z])?") {
        let table = read_table(&format!("id,date,x\n\"{}\",1,2\n", label.replace('"', "\"\"")), ParseOptions::default()).unwrap();
        prop_assert_eq!(table.read_labels(0).unwrap().levels, [label]);
    }
}
