//! `--set KEY=VALUE,…`: one value is a layer of settings, and several make a method for each combination.

use anyhow::{Context, Result, bail, ensure};
use serde_yaml::{Mapping, Value};

/// The most combinations for one method.
const MAX_SWEEP_POINTS: usize = 1000;

struct Override {
    /// The keys above `key`: `protocol`, `all`, or `methods` and an id.
    root: Vec<String>,
    key: String,
    values: Vec<Value>,
}

/// One combination of swept values.
#[derive(Clone, Default)]
pub(super) struct SweepPoint {
    /// What follows the method's id.
    pub suffix: String,
    pub changes: Vec<Value>,
}

pub(super) struct Overrides(Vec<Override>);

fn nest<'a>(keys: impl DoubleEndedIterator<Item = &'a str>, value: Value) -> Value {
    keys.rev().fold(value, |value, key| Mapping::from_iter([(key.into(), value)]).into())
}

/// A value as part of a method's id: `[32, 32]` is `32x32`.
fn format_value(value: &Value) -> String {
    let text = serde_json::to_string(value).unwrap_or_default();
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"-.".contains(c)).filter(|word| !word.is_empty());
    Some(words.collect::<Vec<_>>().join("x")).filter(|text| !text.is_empty()).unwrap_or("none".into())
}

fn parse_assignment(assignment: &str, chosen: &[String], known: &[String]) -> Result<Vec<Override>> {
    let (key, text) = assignment.split_once('=').unwrap_or_default();
    ensure!(!key.is_empty() && !text.is_empty(), "expected KEY=VALUE, as in train.steps=1000");
    let values: Vec<Value> = serde_yaml::from_str(&format!("[{text}]")).context("the value is not valid YAML")?;
    let labels: Vec<String> = values.iter().map(format_value).collect();
    ensure!((1..labels.len()).all(|index| !labels[..index].contains(&labels[index])), "a value is listed twice");
    ensure!(!values.is_empty(), "expected KEY=VALUE, as in train.steps=1000");
    let build = |root: &[&str], key: &str| Override {
        root: root.iter().map(|key| key.to_string()).collect(),
        key: key.into(),
        values: values.clone(),
    };
    let fail_on_method = |name: &str| bail!("there is no method {name}; the methods are {}", known.join(", "));
    Ok(match key.split_once('.') {
        Some(("protocol", rest)) => {
            ensure!(values.len() == 1, "a protocol key takes one value; run the command once for each");
            vec![build(&["protocol"], rest)]
        }
        Some(("methods", rest)) => {
            // An id may hold dots, so the longest that fits is meant.
            let split = |id: &String| Some((id.clone(), rest.strip_prefix(id.as_str())?.strip_prefix('.')?));
            let Some((id, key)) = known.iter().filter_map(split).max_by_key(|(id, _)| id.len()) else {
                return fail_on_method(rest.split('.').next().unwrap_or_default());
            };
            vec![build(&["methods", &id], key)]
        }
        Some(("all", rest)) => vec![build(&["all"], rest)],
        _ if chosen.is_empty() => vec![build(&["all"], key)],
        _ if let Some(unknown) = chosen.iter().find(|id| !known.contains(id)) => return fail_on_method(unknown),
        _ => chosen.iter().map(|id| build(&["methods", id], key)).collect(),
    })
}

impl Overrides {
    /// A key with no root applies to the `chosen` methods, or if there are none, to all that are `known`.
    pub fn parse(assignments: &[String], chosen: &[String], known: &[String]) -> Result<Self> {
        let mut overrides = Vec::new();
        let mut point_count = 1usize;
        for assignment in assignments {
            let parsed =
                parse_assignment(assignment, chosen, known).with_context(|| format!("in --set {assignment}"))?;
            ensure!(
                parsed[0].values.len() == 1 || parsed[0].root != ["all"] && !parsed[0].key.starts_with("tasks."),
                "in --set {assignment}: a sweep needs --methods, and a key outside `tasks`"
            );
            point_count = point_count.saturating_mul(parsed[0].values.len());
            overrides.extend(parsed);
        }
        ensure!(
            point_count <= MAX_SWEEP_POINTS,
            "--set has {point_count} combinations; list at most {MAX_SWEEP_POINTS}"
        );
        Ok(Self(overrides))
    }

    /// A layer for each key with one value.
    pub fn build_layers(&self) -> impl Iterator<Item = Value> {
        self.0.iter().filter(|set| set.values.len() == 1).map(|Override { root, key, values }| {
            nest(root.iter().map(String::as_str).chain(key.split('.')), values[0].clone())
        })
    }

    /// Every combination of the values that are swept for the method `id`.
    pub fn list_sweep_points(&self, id: &str) -> Vec<SweepPoint> {
        let mut points = vec![SweepPoint::default()];
        for Override { key, values, .. } in self.0.iter().filter(|set| set.values.len() > 1 && set.root[1] == id) {
            let extend_point = |point: &SweepPoint, value: &Value| SweepPoint {
                suffix: format!("{}+{key}={}", point.suffix, format_value(value)),
                changes: [&point.changes[..], &[nest(key.split('.'), value.clone())]].concat(),
            };
            points = points.iter().flat_map(|point| values.iter().map(|value| extend_point(point, value))).collect();
        }
        points.retain(|point| !point.changes.is_empty());
        points
    }
}
