//! A model file whose checksum is right but whose settings are not, as a script that edits it would leave it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use nsf_forecast::{Ahead, Destination, Model, Request};
use nsf_nn::store;
use serde_json::{Value, json};

/// Each node of `value`, as a JSON pointer. Of a long list, the first two entries stand for all.
fn list_pointers(value: &Value, at: String) -> Vec<String> {
    let inner: Vec<(String, &Value)> = match value {
        Value::Array(list) => {
            list.iter().take(2).enumerate().map(|(index, entry)| (index.to_string(), entry)).collect()
        }
        Value::Object(map) => map.iter().map(|(key, entry)| (key.clone(), entry)).collect(),
        _ => Vec::new(),
    };
    inner.into_iter().flat_map(|(key, entry)| list_pointers(entry, format!("{at}/{key}"))).chain([at.clone()]).collect()
}

fn list_changes(value: &Value) -> Vec<Value> {
    match value {
        Value::Null => vec![json!(0), json!(u64::MAX), json!("x")],
        Value::Bool(flag) => vec![json!(!flag)],
        Value::Number(number) if number.is_f64() => [0.0, -1.0, 1e-300, 1e300].map(Value::from).into(),
        Value::Number(_) => [0, 1, 3, 1 << 40, u64::MAX].map(Value::from).into(),
        Value::String(_) => vec![json!(""), json!("log"), json!("y")],
        Value::Array(list) if list.is_empty() => {
            vec![json!([0]), json!(["x"]), json!([[0, 0]]), json!([{"period": 0, "coefficients": [1]}])]
        }
        Value::Array(list) => vec![json!([]), json!(list[1..]), json!([&list[..], list].concat()), Value::Null],
        Value::Object(_) => vec![Value::Null],
    }
}

/// All that the commands do with a model. Gives the forecast table.
fn exercise(directory: &Path) -> anyhow::Result<String> {
    let model = Model::load(directory.join("model"))?;
    _ = model.summary().to_string();
    let data = model.read(directory.join("data.csv"), Default::default())?;
    _ = model.score(&data, None);
    let request = Request { samples: 20, ..Request::new(Ahead::Horizon { span: "9".parse()?, every: None }) };
    model.plan(&data, &request)?.write_forecasts(&Destination::new(Some(&directory.join("out.csv")))?)?;
    Ok(std::fs::read_to_string(directory.join("out.csv"))?)
}

#[test]
fn any_changed_setting_gives_an_error_or_finite_forecasts() {
    ["format-1/ornstein-uhlenbeck.nsf", "format-2/linear.nsf", "format-2/direct.nsf", "format-2/recurrent.nsf"]
        .into_iter()
        .for_each(check_changes);
}

fn check_changes(name: &str) {
    let directory = tempfile::tempdir().unwrap();
    let directory = directory.path();
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(name);
    std::fs::write(directory.join("data.csv"), "series,time,x,y\na,0,1,2\na,1,2,\na,3,1,3\na,4,2,1\n").unwrap();
    let store::Contents { format_version, settings, arrays } = store::load_versioned(&stored, "model").unwrap();
    let outcome = |settings: &Value| {
        store::save_versioned(&directory.join("model"), "model", format_version, settings, &arrays).unwrap();
        catch_unwind(AssertUnwindSafe(|| exercise(directory)))
    };
    assert_eq!(outcome(&settings).unwrap().unwrap().lines().count(), 3);

    let mut faults = Vec::new();
    for pointer in list_pointers(&settings, String::new()) {
        for change in list_changes(settings.pointer(&pointer).unwrap()) {
            let mut changed = settings.clone();
            *changed.pointer_mut(&pointer).unwrap() = change.clone();
            let is_finite = |table: String| !table.contains("NaN") && !table.contains("inf") && !table.contains(",,");
            if !outcome(&changed).is_ok_and(|table| table.map_or(true, is_finite)) {
                faults.push(format!("{pointer} = {change:.40}"));
            }
        }
    }
    assert!(faults.is_empty(), "{name}: {faults:#?}");
}
