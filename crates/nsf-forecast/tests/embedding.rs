//! What a program that embeds the library needs: Arrow tables, bytes, typed errors and cancellation.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, TimestampMicrosecondType};
use arrow_array::{ArrayRef, Float64Array, StringArray, TimestampSecondArray};
use nsf_forecast::*;

const HOUR: i64 = 3600;
const ROW_COUNT: i64 = 40;

/// Two hourly series of the shops `a` and `b`, in Berlin.
fn create_table() -> Table {
    let rows = || 0..2 * ROW_COUNT;
    let mut rng = Stream::new(0);
    let times = TimestampSecondArray::from_iter_values(rows().map(|row| row % ROW_COUNT * HOUR));
    let columns: [(&str, ArrayRef); 3] = [
        ("time", Arc::new(times.with_timezone("Europe/Berlin"))),
        ("shop", Arc::new(StringArray::from_iter_values(rows().map(|row| if row < ROW_COUNT { "a" } else { "b" })))),
        ("units", Arc::new(Float64Array::from_iter_values(rows().map(|_| rng.normal())))),
    ];
    Table::from_batches("sales", &[RecordBatch::try_from_iter(columns).unwrap()], ParseOptions::default()).unwrap()
}

fn read_observations() -> Observations {
    Observations::from_table(&create_table(), &Choice { series: Some("shop".into()), ..Choice::default() }).unwrap()
}

#[test]
fn a_model_from_bytes_forecasts_a_table_in_memory_as_columns() {
    let data = read_observations();
    let model = Model::fit(&data, &Settings { model: Kind::Linear, ..Settings::default() }).unwrap();
    let request = Request::new(Ahead::Horizon { span: "1h".parse().unwrap(), every: None });
    let forecasts: Vec<_> = model.plan(&data, &request).unwrap().forecasts().flat_map(Result::unwrap).collect();
    let expected_means: Vec<f64> = forecasts.iter().map(|forecast| forecast.outlooks[0].mean).collect();

    let restored = Model::from_bytes(&model.to_bytes().unwrap()).unwrap();
    let history = restored.read_table(create_table()).unwrap();
    let batches = restored.plan(&history, &request).unwrap().collect_forecasts(&Monitor::default()).unwrap();
    let times = batches[0]["time"].as_primitive::<TimestampMicrosecondType>();
    assert_eq!(times.timezone(), Some("Europe/Berlin"));
    assert_eq!(times.values(), &[ROW_COUNT * HOUR * 1_000_000; 2]);
    assert_eq!(batches[0]["mean"].as_primitive::<Float64Type>().values(), &expected_means);
}

#[test]
fn errors_have_a_kind_and_name_parameters() {
    let fault = Error::from(Observations::from_table(&create_table(), &Choice::default()).unwrap_err());
    assert!(matches!(&fault, Error::Data(message) if message.to_string().contains(r#"series="shop""#)), "{fault}");

    let settings = Settings { bounds: vec!["price=0:".parse().unwrap()], ..Settings::default() };
    let Error::Usage(message) = Model::fit(&read_observations(), &settings).unwrap_err().into() else {
        panic!("bounds of an absent column are a usage error")
    };
    assert!(message.render(|mention| format!("{mention:?}")).starts_with(r#"Parameter("bounds") names price"#));
}

#[test]
fn a_cancelled_candidate_ends_the_fit_and_is_not_dropped() {
    let cancellation = CancellationToken::default();
    let cancel_in_training = |progress: Progress| {
        if progress.candidate == "recurrent" {
            cancellation.cancel();
        }
    };
    let monitor = Monitor { progress: &cancel_in_training, cancellation: cancellation.clone() };
    let settings = Settings { model: Kind::Recurrent, ..Settings::default() };
    let error = Model::fit_monitored(&read_observations(), &settings, &monitor).unwrap_err();
    assert_eq!(Error::from(error), Error::Cancelled);
}
