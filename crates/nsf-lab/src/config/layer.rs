//! Merges layers of YAML into one method's settings on one task.
//!
//! ```text
//! for each method from the root of `like` down:   for each layer:   method, method.tasks.T, all, all.tasks.T
//! ```
//!
//! The last value wins. So a layer beats every earlier one, and a method beats the one that it is `like`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_yaml::{Mapping, Value};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Layer {
    protocol: Value,
    methods: Mapping,
    all: Mapping,
}

/// Files of settings, the weakest first.
#[derive(Default)]
pub(super) struct Layers(Vec<Layer>);

/// Mappings merge key by key, unless `changes` has the tag `!replace` or another `kind`. Anything else is replaced.
pub(super) fn overlay(base: &mut Value, changes: Value) {
    match changes {
        Value::Tagged(tagged) if tagged.tag == "replace" => {
            *base = Value::Null;
            overlay(base, tagged.value);
        }
        Value::Mapping(changes) => {
            let is_other_kind = base.get("kind").zip(changes.get("kind")).is_some_and(|(old, new)| old != new);
            if is_other_kind || !base.is_mapping() {
                *base = Mapping::new().into();
            }
            let base = base.as_mapping_mut().expect("it was just made a mapping");
            changes.into_iter().for_each(|(key, change)| overlay(base.entry(key).or_insert(Value::Null), change));
        }
        changes => *base = changes,
    }
}

/// Each value that is no mapping, as JSON, by its dotted key.
pub(super) fn flatten(value: &Value) -> BTreeMap<String, String> {
    let mut leaves = BTreeMap::new();
    for (key, child) in value.as_mapping().into_iter().flatten() {
        let key = key.as_str().unwrap_or_default();
        match child {
            Value::Mapping(_) => {
                leaves.extend(flatten(child).into_iter().map(|(rest, leaf)| (format!("{key}.{rest}"), leaf)))
            }
            _ => _ = leaves.insert(key.into(), serde_json::to_string(child).unwrap_or_default()),
        }
    }
    leaves
}

pub(super) fn check_task(name: &str, tasks: &[&str]) -> Result<()> {
    ensure!(tasks.contains(&name), "there is no task {name}; the tasks are {}", tasks.join(", "));
    Ok(())
}

/// Applies a method's or `all`'s `fragment`, and then its part for `task`.
fn apply_fragment(settings: &mut Value, mut fragment: Mapping, task: &str) {
    fragment.remove("like");
    let for_task = fragment.remove("tasks").and_then(|tasks| tasks.get(task).cloned());
    [fragment.into()].into_iter().chain(for_task).for_each(|changes| overlay(settings, changes));
}

impl Layers {
    /// Adds a layer that beats all so far. An empty file changes nothing.
    pub fn push(&mut self, file: Value) -> Result<()> {
        let layer: Option<Layer> = serde_yaml::from_value(file)?;
        for (id, method) in layer.iter().flat_map(|layer| &layer.methods) {
            let id = id.as_str().context("a method's id must be text")?;
            ensure!(method.is_mapping(), "the method {id} must be a mapping of settings");
        }
        self.0.extend(layer);
        Ok(())
    }

    /// The methods' ids, in the order of their first mention.
    pub fn list_methods(&self) -> Vec<String> {
        let ids: Mapping =
            self.0.iter().flat_map(|layer| layer.methods.keys()).map(|id| (id.clone(), Value::Null)).collect();
        ids.keys().filter_map(Value::as_str).map(String::from).collect()
    }

    /// Fails unless every `tasks` is a mapping from some of `known`.
    pub fn check_tasks(&self, known: &[&str]) -> Result<()> {
        let fragments =
            self.0.iter().flat_map(|layer| layer.methods.values().filter_map(Value::as_mapping).chain([&layer.all]));
        for tasks in fragments.filter_map(|fragment| fragment.get("tasks")) {
            let tasks: BTreeMap<String, Mapping> = serde_yaml::from_value(tasks.clone()).context("in `tasks`")?;
            tasks.keys().try_for_each(|name| check_task(name, known))?;
        }
        Ok(())
    }

    pub fn resolve_protocol(&self) -> Value {
        let mut protocol = Value::Null;
        let changes = self.0.iter().map(|layer| layer.protocol.clone()).filter(|changes| !changes.is_null());
        changes.for_each(|changes| overlay(&mut protocol, changes));
        protocol
    }

    /// `id`, the method that it is `like`, and so on.
    fn list_ancestors<'a>(&'a self, id: &'a str) -> Result<Vec<&'a str>> {
        let mut chain = vec![id];
        loop {
            let id = chain[chain.len() - 1];
            let mut fragments = self.0.iter().rev().filter_map(|layer| layer.methods.get(id)).peekable();
            ensure!(fragments.peek().is_some(), "there is no method {id}");
            let Some(like) = fragments.find_map(|fragment| fragment.get("like")) else { return Ok(chain) };
            let like = like.as_str().context("`like` must name a method")?;
            ensure!(!chain.contains(&like), "`like` forms a cycle through {like}");
            chain.push(like);
        }
    }

    pub fn resolve(&self, id: &str, task: &str) -> Result<Value> {
        let mut settings = Value::Mapping(Mapping::new());
        for (depth, ancestor) in self.list_ancestors(id)?.into_iter().rev().enumerate() {
            // The `all` of a layer before a method's own has already reached it through its root.
            let mut takes_all = depth == 0;
            for layer in &self.0 {
                if let Some(own) = layer.methods.get(ancestor).and_then(Value::as_mapping) {
                    apply_fragment(&mut settings, own.clone(), task);
                    takes_all = true;
                }
                let mut all = if takes_all { layer.all.clone() } else { Mapping::new() };
                if settings.get("seeds").is_none() {
                    all.remove("seeds");
                }
                apply_fragment(&mut settings, all, task);
            }
        }
        Ok(settings)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_or_another_kind_replaces_a_mapping() {
        let parse = |text: &str| serde_yaml::from_str::<Value>(text).unwrap();
        for (changes, expected) in [
            ("m: { b: 2 }", "m: { kind: x, a: 1, b: 2 }"),
            ("m: { kind: y, b: 2 }", "m: { kind: y, b: 2 }"),
            ("m: !replace { kind: x, b: 2 }", "m: { kind: x, b: 2 }"),
        ] {
            let mut base = parse("m: { kind: x, a: 1 }");
            overlay(&mut base, parse(changes));
            assert_eq!(base, parse(expected));
        }
    }
}
