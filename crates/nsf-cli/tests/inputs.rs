//! Files as people have them: each gives the result of the clean file, or a message that names the cause.

mod common;

use common::{Workspace, clean, column, csv, forecast_of, numbers, rows};

const FIT: &str = "fit data.csv --out model";

fn assert_close(found: &[f64], expected: &[f64], within: f64) {
    assert!(
        found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= within),
        "{found:?} against {expected:?}"
    );
}

/// A day of 2024.
fn date(day: f64) -> [usize; 2] {
    let lengths = [31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    let month = (0..12).rfind(|&month| lengths[..month].iter().sum::<usize>() <= day as usize).unwrap();
    [month + 1, day as usize + 1 - lengths[..month].iter().sum::<usize>()]
}

#[test]
fn each_series_is_forecast_from_its_own_end() {
    assert_eq!(numbers(&forecast_of(clean(), "5"), "time"), [99, 99, 199, 199].map(|last| rows()[last].1 + 5.0));
}

#[test]
fn other_units_give_the_same_forecasts_rescaled() {
    let plain = forecast_of(clean(), "5");
    for (unit, origin, scale, shift) in
        [(86_400.0, 0.0, 1e-8, 0.0), (86_400_000.0, 1.7e12, 1e8, 0.0), (1.0, 0.0, 1.0, 1e9)]
    {
        let data = csv("series,time,x,y", |(series, time, x, y)| {
            format!("{series},{},{},{}", origin + time * unit, x * scale + shift, y * scale + shift)
        });
        let other = forecast_of(data, &(5.0 * unit).to_string());
        for name in ["mean", "q0.05", "q0.95"] {
            assert_close(
                &numbers(&other, name).iter().map(|value| (value - shift) / scale).collect::<Vec<_>>(),
                &numbers(&plain, name),
                1e-3,
            );
        }
    }
}

#[test]
fn dates_are_elapsed_time_and_come_back_in_their_own_form() {
    let (plain, [month, day]) = (numbers(&forecast_of(clean(), "5"), "q0.95"), date(rows()[99].1 + 5.0));
    let forms: [fn([usize; 2]) -> String; 3] = [
        |[m, d]| format!("2024-{m:02}-{d:02}"),
        |[m, d]| format!("{d:02}/{m:02}/2024"),
        |[m, d]| format!("2024-{m:02}-{d:02}T09:00:00+02:00"),
    ];
    for form in forms {
        let table = forecast_of(
            csv("series,date,x,y", |(series, time, x, y)| format!("{series},{},{x},{y}", form(date(time)))),
            "5d",
        );
        assert_eq!(column(&table, "time")[0], form([month, day]));
        assert_close(&numbers(&table, "q0.95"), &plain, 1e-3);
    }
    // The same instants in changing zones.
    let zoned = csv("series,date,x,y", |(series, time, x, y)| {
        format!("{series},{}T0{1}:00+0{1}:00,{x},{y}", forms[0](date(time)), time % 3.0)
    });
    assert_close(&numbers(&forecast_of(zoned, "5d"), "q0.95"), &plain, 1e-3);
}

#[test]
fn dates_with_no_heading_are_the_time_even_beside_a_column_named_t() {
    let forecast = |heading: &str| {
        let data = csv(&format!("{heading},series,T,y"), |(series, time, x, y)| {
            let [month, day] = date(time);
            format!("2024-{month:02}-{day:02},{series},{x},{y}")
        });
        forecast_of(data, "5d")
    };
    assert_eq!(["", "Unnamed: 0"].map(forecast), [(); 2].map(|()| forecast("date")));
}

#[test]
fn month_ends_stay_month_ends_and_a_doubtful_order_names_its_flag() {
    let months = |form: &dyn Fn(usize) -> String| {
        (1..=11).fold("date,x\n".to_owned(), |text, month| text + &format!("{},{}\n", form(month), month * month % 7))
    };
    let ends = Workspace::with(months(&|month| {
        format!("2023-{month:02}-{}", [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30][month - 1])
    }));
    ends.fit("");
    assert_eq!(column(&ends.forecast("--horizon 3mo --every 1mo"), "time"), ["2023-12-31", "2024-01-31", "2024-02-29"]);
    let doubtful = Workspace::with(months(&|month| format!("01/{month:02}/2023")));
    doubtful.refuses(1, FIT, &["line 3", "01/02/2023", "--dates"]);
    doubtful.fit("--dates dmy");
    assert_eq!(column(&doubtful.forecast("--horizon 2mo"), "time"), ["01/01/2024"]);
}

#[test]
fn rows_in_any_order_give_the_same_model() {
    let text = clean();
    let mut lines: Vec<&str> = text.lines().collect();
    lines[1..].sort_by_key(|line| line.chars().rev().collect::<String>());
    let [sorted, shuffled] = [clean(), lines.join("\n")].map(Workspace::with);
    assert_eq!(sorted.fit(""), shuffled.fit(""));
    assert!(sorted.read("model") == shuffled.read("model"));
}

#[test]
fn a_repeated_row_counts_once_and_a_differing_one_is_named() {
    let (series, time, x, y) = rows()[4];
    assert_eq!(
        forecast_of(format!("{}{series},{time},{x},{y}\n{series},{time},,{y}\n", clean()), "5"),
        forecast_of(clean(), "5")
    );
    Workspace::with(format!("{}{series},{time},{x},7\n", clean())).refuses(
        1,
        FIT,
        &["data.csv", "line 202", "line 6", "column y"],
    );
}

#[test]
fn a_missing_cell_is_never_a_zero() {
    // The variables are never measured together, and lie far from zero.
    let data = |word: &'static str| {
        let all = rows();
        csv("series,time,x,y", move |row @ (series, time, x, y)| {
            match all.iter().position(|other| *other == row).unwrap() % 2 {
                0 => format!("{series},{time},{},{word}", x + 100.0),
                _ => format!("{series},{time},{word},{}", y + 100.0),
            }
        })
    };
    let directory = Workspace::with(data(""));
    assert!(directory.fit("").contains("200 filled cells, 200 missing cells"));
    let table = directory.forecast("--horizon 5");
    assert_close(&numbers(&table, "mean"), &[100.0; 4], 4.0);
    assert!(numbers(&table, "sd").iter().all(|sd| (0.5..4.0).contains(sd)), "{table}");
    assert!(["NA", "NaN", "."].iter().all(|word| forecast_of(data(word), "5") == table));
}

#[test]
fn infinity_or_text_among_numbers_is_named_by_line_and_column() {
    for cell in ["inf", "-Infinity", "broken", "1.2.3"] {
        Workspace::with(format!("# a note\n\n{}b,999,{cell},1\n", clean())).refuses(
            1,
            FIT,
            &["data.csv", "line 204", "column x"],
        );
    }
}

#[test]
fn files_as_spreadsheets_and_people_save_them_give_the_clean_result() {
    let (text, expected) = (clean(), forecast_of(clean(), "5"));
    let variants = [
        text.replace(',', ";").replace('.', ","),
        text.replace(',', "\t"),
        format!("\u{feff}{}", text.replace('\n', "\r\n")),
        text.replace('\n', "\r"),
        text.replace('\n', "\n\n,,,\n"),
        format!("# from the 5\" gauge, by time\n{}", text.replace("\nb,", "\n# next, b\nb,")),
        format!("Readings, by time,,\nExported,2024-01-05\n\n{text}"),
        format!("sep=;\n{}", text.replace(',', ";")),
        text.replace(',', " , "),
        text.replace("series,time", "Series,TIME"),
        text.lines().map(|line| format!(",\"{}\",,\n", line.replace(',', "\",\""))).collect(),
    ];
    let utf16 = format!("\u{feff}{}", text.replace(',', "\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    for variant in variants.map(String::into_bytes).into_iter().chain([utf16]) {
        assert_eq!(forecast_of(&variant, "5"), expected, "{}", String::from_utf8_lossy(&variant[..80]));
    }
    Workspace::with(b"time,x\n1,2\n2,\xe9\n").refuses(1, FIT, &["line 3", "UTF-8"]);
}

#[test]
fn a_name_in_another_letter_case_is_never_split_off_in_silence() {
    let directory = Workspace::with(clean().replacen("\na,", "\nA,", 1));
    directory.refuses(1, FIT, &["line 2", "--case"]);
    assert!(directory.fit("--case keep").contains("in 3 series"));
    directory.fit("--case ignore");
    assert_eq!(directory.forecast("--horizon 5"), forecast_of(clean(), "5"));
    assert!(Workspace::with(clean().replace("\nb,", "\nA,")).fit("").contains("in 2 series"));
    let accented = clean().replace("\na,", "\né,");
    assert_eq!(forecast_of(accented.replacen('é', "e\u{301}", 9), "5"), forecast_of(accented, "5"));
}

#[test]
fn one_long_series_and_a_hundred_thousand_short_ones_both_work() {
    for (paths, rows) in [(1, 100_000), (100_000, 2)] {
        let directory = Workspace::with("");
        directory.run(0, &format!("simulate gbm --paths {paths} --rows {rows} --out data.csv"));
        directory.fit("");
        assert_eq!(directory.forecast("--horizon 0.1 --samples 10").lines().count(), 1 + paths);
    }
}

#[test]
fn a_constant_column_is_forecast_as_that_constant() {
    for (header, moves) in [("series,time,x,y", 1.0), ("series,time,c,y", 0.0)] {
        let table =
            forecast_of(csv(header, |(series, time, x, _)| format!("{series},{time},{},0.1", moves * x + 1.0)), "5");
        assert!(
            table.lines().filter(|line| line.contains(",y,")).all(|line| line.ends_with(",y,0.1,0.0,0.1,0.1,0.1"))
                && table.lines().count() == 5,
            "{table}"
        );
    }
}

#[test]
fn too_few_rows_state_the_minimum_and_single_rows_are_counted() {
    let first = |rows: usize| clean().split_inclusive('\n').take(1 + rows).collect::<String>();
    Workspace::with(first(8)).refuses(1, FIT, &["minimum of 8", "there are 7"]);
    assert!(Workspace::with(first(9) + "c,1,2,3\nd,1,2,3\n").fit("").contains("2 series of one row skipped"));
    Workspace::with("").refuses(1, FIT, &["data.csv", "empty"]);
}

#[test]
fn log_keeps_samples_positive_and_auto_takes_any_later_value() {
    let data = csv("series,time,x", |(series, time, x, _)| format!("{series},{time},{}", x.exp()));
    let directory = Workspace::with(&data);
    directory.write("later.csv", format!("{data}a,998,0\nb,999,-3\n"));
    assert!(directory.fit("").contains("log scale"));
    directory.run(0, "forecast model --history later.csv --horizon 5");
    directory.run(0, "score model later.csv");
    directory.fit("--log x");
    assert!(
        numbers(&directory.run(0, "sample model --history data.csv --horizon 200 --every 10")[0], "x")
            .iter()
            .all(|&x| x > 0.0)
    );
    directory.refuses(1, "fit later.csv --out model --log x", &["line 202", "column x", "0 has no logarithm"]);
}

#[test]
fn a_far_horizon_needs_no_warning() {
    let directory = Workspace::with(clean());
    directory.fit("");
    let [near, far] =
        ["5", "500"].map(|horizon| directory.run(0, &format!("forecast model --history data.csv --horizon {horizon}")));
    assert!(near[1].is_empty() && far[1].is_empty() && far[0].lines().count() == 5, "{far:?}");
}

#[test]
fn odd_names_stay_text() {
    let directory = Workspace::with(csv("series,time,=1+1,\"<b>|x,y\"", |(series, time, x, y)| {
        format!("{},{time},{x},{y}", if series == "a" { "=cmd()" } else { "#2" })
    }));
    directory.fit("");
    let table = directory.forecast("--horizon 5 --plot fan.svg");
    assert!(["\n'=cmd(),", "\n#2,", ",'=1+1,", ",\"<b>|x,y\","].iter().all(|cell| table.contains(cell)), "{table}");
    let figure = String::from_utf8(directory.read("fan.svg")).unwrap();
    assert!(figure.contains("&lt;b&gt;|x,y") && figure.contains("=cmd()") && !figure.contains("<b>"));
    // What it writes, it reads under the same names.
    directory.run(0, "sample model --history data.csv --horizon 5 --samples 1 --out paths.csv");
    assert!(directory.run(0, "forecast model --history paths.csv --horizon 5")[0].contains("\n'=cmd(),"));
}

#[test]
fn a_damaged_or_newer_model_is_a_plain_error() {
    let directory = Workspace::with(clean());
    directory.fit("");
    let whole = directory.read("model");
    let replaced = |from: &[u8], byte: u8| {
        let (mut bytes, at) = (whole.clone(), whole.windows(from.len()).position(|window| window == from).unwrap());
        bytes[at + from.len()] = byte;
        bytes
    };
    let flipped = [&whole[..whole.len() - 3], &[whole[whole.len() - 3] ^ 1], &whole[whole.len() - 2..]].concat();
    for (bytes, named) in [
        (whole[..whole.len() / 2].to_vec(), "damaged"),
        (flipped, "damaged"),
        (replaced(b"series\\\":2,\\\"single_row_series\\\":", b'7'), "damaged"),
        (clean().into(), "damaged"),
        (replaced(b"format_version\\\":", b'9'), "upgrade"),
    ] {
        directory.write("model", bytes);
        directory.refuses(1, "inspect model", &["model", named]);
    }
}

#[test]
fn a_request_beyond_a_limit_is_refused_and_leaves_the_output_alone() {
    let directory = Workspace::with(clean());
    directory.fit("");
    directory.write("out.csv", "earlier");
    for request in [
        "--horizon 1e15",
        "--horizon 10 --every 1e-9",
        "--horizon 1 --samples 99999999999",
        "--horizon 1000 --every 0.01 --samples 1000",
    ] {
        directory.refuses(2, &format!("forecast model --history data.csv --out out.csv {request}"), &["limit"]);
    }
    directory.refuses(2, "simulate ou --paths 99999999999 --out out.csv", &["limit"]);
    assert_eq!(directory.read("out.csv"), b"earlier");
}
