//! Settings in layers: the `cpu` profile, another profile's changes to it, the user's file, then `--set`.
//!
//! `docs/configuration.md` gives the format.

mod layer;
mod overrides;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_yaml::{Mapping, Value};

use self::layer::{Layers, overlay};
use self::overrides::Overrides;
use crate::{Arguments, Profile};

/// An experiment's built-in YAML.
#[derive(Clone, Copy, Debug)]
pub struct Profiles {
    /// The whole of the default profile.
    pub cpu: &'static str,
    /// What the smoke profile changes.
    pub smoke: &'static str,
    /// What the paper profile changes.
    pub paper: &'static str,
}

/// The [`Profiles`] in the calling crate's directory `configs`.
#[macro_export]
macro_rules! profiles {
    () => {
        $crate::config::Profiles {
            cpu: include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/configs/cpu.yaml")),
            smoke: include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/configs/smoke.yaml")),
            paper: include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/configs/paper.yaml")),
        }
    };
}

/// The keys of a method that say which jobs it has.
#[derive(Deserialize)]
struct Scope {
    seeds: Option<u64>,
    only: Option<Vec<String>>,
    #[serde(default)]
    ablation: bool,
    #[serde(flatten)]
    settings: Mapping,
}

/// When a method's jobs run, if `--methods` does not name it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// By default.
    Main,
    /// Under `--ablations`.
    Ablation,
    /// In the sweep that `--set` made it for.
    Sweep,
}

/// One method on one task.
#[derive(Clone, Debug)]
pub struct Entry<S> {
    /// The method's id.
    pub method: String,
    /// The task.
    pub task: String,
    /// How many seeds it gets, or nothing if it has no randomness.
    pub seeds: Option<u64>,
    /// When it runs.
    pub role: Role,
    /// Its resolved settings.
    pub settings: S,
}

/// Resolved settings.
#[derive(Clone, Debug)]
pub struct Config<P, S> {
    /// The experiment's own settings.
    pub protocol: P,
    /// Every method on every task that it runs on, in the file's order.
    pub entries: Vec<Entry<S>>,
}

impl Profiles {
    fn build_layers(self, profile: Profile) -> Result<Layers> {
        let mut layers = Layers::default();
        layers.push(serde_yaml::from_str(self.cpu)?)?;
        match profile {
            Profile::Cpu => {}
            Profile::Smoke => layers.push(serde_yaml::from_str(self.smoke)?)?,
            Profile::Paper => layers.push(serde_yaml::from_str(self.paper)?)?,
        }
        Ok(layers)
    }

    /// The layers under `arguments`, and the values that they sweep over.
    fn read_layers(self, arguments: &Arguments) -> Result<(Layers, Overrides)> {
        let mut layers = self.build_layers(arguments.profile)?;
        if let Some(path) = &arguments.config {
            let read = || -> Result<Value> { Ok(serde_yaml::from_slice(&std::fs::read(path)?)?) };
            let file = read().with_context(|| format!("{} cannot be read as YAML", path.display()))?;
            layers.push(file).with_context(|| format!("the settings in {} cannot be used", path.display()))?;
        }
        let overrides = Overrides::parse(&arguments.set, &arguments.methods, &layers.list_methods())?;
        overrides.build_layers().try_for_each(|layer| layers.push(layer))?;
        Ok((layers, overrides))
    }

    /// A sentence that lists how `method`'s settings on `task` differ from the `paper` profile's, unless none does.
    pub fn describe_budget(self, arguments: &Arguments, method: &str, task: &str) -> Result<Option<String>> {
        let flatten_settings = |layers: Layers| -> Result<_> {
            let Scope { settings, .. } = serde_yaml::from_value(layers.resolve(method, task)?)?;
            Ok(layer::flatten(&Value::Mapping(settings)))
        };
        let current = flatten_settings(self.read_layers(arguments)?.0)?;
        let published = flatten_settings(self.build_layers(Profile::Paper)?)?;
        let describe_change = |(key, value): (&String, &String)| {
            let original = published.get(key).map_or("the default", String::as_str);
            (original != value).then(|| format!("`{key}` {value} (in `--profile paper`: {original})"))
        };
        let changes: Vec<String> = current.iter().filter_map(describe_change).collect();
        Ok((!changes.is_empty()).then(|| format!("Budget of `{method}` on {task}: {}.", changes.join(", "))))
    }
}

impl<P: DeserializeOwned, S: DeserializeOwned> Config<P, S> {
    /// Resolves the layers for an experiment with these tasks. Every method is checked, chosen or not.
    pub fn load(profiles: Profiles, arguments: &Arguments, tasks: &[&str]) -> Result<Self> {
        let (layers, overrides) = profiles.read_layers(arguments)?;
        let mut sources: Vec<String> = arguments.config.iter().map(|path| path.display().to_string()).collect();
        sources.extend((!arguments.set.is_empty()).then(|| "--set".into()));
        let source = if sources.is_empty() { "the profile".into() } else { sources.join(" and ") };
        Self::resolve(&layers, &overrides, tasks).with_context(|| format!("the settings in {source} cannot be used"))
    }

    fn resolve(layers: &Layers, overrides: &Overrides, tasks: &[&str]) -> Result<Self> {
        layers.check_tasks(tasks)?;
        let mut entries = Vec::new();
        for id in layers.list_methods() {
            for task in tasks {
                let mut push_entries = || -> Result<()> {
                    let resolved = layers.resolve(&id, task)?;
                    entries.extend(build_entry(&id, task, tasks, resolved.clone())?);
                    for point in overrides.list_sweep_points(&id) {
                        let mut settings = resolved.clone();
                        point.changes.into_iter().for_each(|change| overlay(&mut settings, change));
                        let entry = build_entry(&format!("{id}{}", point.suffix), task, tasks, settings)?;
                        entries.extend(entry.map(|entry| Entry { role: Role::Sweep, ..entry }));
                    }
                    Ok(())
                };
                push_entries().with_context(|| format!("in the method {id}"))?;
            }
        }
        Ok(Self { protocol: serde_yaml::from_value(layers.resolve_protocol())?, entries })
    }
}

/// The entry for `resolved` settings, unless they do not run on `task`.
fn build_entry<S: DeserializeOwned>(id: &str, task: &str, tasks: &[&str], resolved: Value) -> Result<Option<Entry<S>>> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-+=._".contains(c);
    ensure!(
        id.strip_prefix("reference/").unwrap_or(id).chars().all(is_allowed),
        "an id may hold letters, digits and - + = . _ only"
    );
    let Scope { seeds, only, ablation, settings } = serde_yaml::from_value(resolved)?;
    ensure!(seeds.is_none_or(|seeds| (1..=1000).contains(&seeds)), "seeds must be from 1 to 1000");
    only.iter().flatten().try_for_each(|name| layer::check_task(name, tasks))?;
    if only.is_some_and(|only| only.iter().all(|name| name != task)) {
        return Ok(None);
    }
    let role = if ablation { Role::Ablation } else { Role::Main };
    let settings = serde_yaml::from_value(Value::Mapping(settings))?;
    Ok(Some(Entry { method: id.into(), task: task.into(), seeds, role, settings }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, Deserialize, PartialEq)]
    #[serde(deny_unknown_fields)]
    struct Sizes {
        a: u32,
        b: u32,
    }

    fn resolve(files: &[&str], set: &[&str], methods: &[&str]) -> Result<Vec<String>> {
        let base = "{ protocol: 1, methods: { m: { seeds: 2, a: 1, b: 2, tasks: { y: { b: 3 } } }, n: { like: m, only: [y], a: 4 } } }";
        let mut layers = Layers::default();
        [base].iter().chain(files).try_for_each(|text| layers.push(serde_yaml::from_str(text)?))?;
        let to_strings = |texts: &[&str]| texts.iter().map(|text| text.to_string()).collect::<Vec<_>>();
        let overrides = Overrides::parse(&to_strings(set), &to_strings(methods), &layers.list_methods())?;
        overrides.build_layers().try_for_each(|layer| layers.push(layer))?;
        let config = Config::<u32, Sizes>::resolve(&layers, &overrides, &["x", "y"])?;
        let describe = |Entry { method, task, settings: Sizes { a, b }, .. }| format!("{method} {task} {a} {b}");
        Ok(config.entries.into_iter().map(describe).collect())
    }

    #[test]
    fn a_later_layer_beats_an_earlier_one_and_its_tasks() {
        let resolve_files = |files| resolve(files, &[], &[]).unwrap();
        assert_eq!(resolve_files(&[""]), ["m x 1 2", "m y 1 3", "n y 4 3"]);
        assert_eq!(resolve_files(&["methods: { m: { b: 7 } }"]), ["m x 1 7", "m y 1 7", "n y 4 7"]);
        assert_eq!(resolve_files(&["methods: { m: { tasks: { y: { b: 7 } } } }"]), ["m x 1 2", "m y 1 7", "n y 4 7"]);
        assert_eq!(resolve_files(&["all: { b: 9 }"]), ["m x 1 9", "m y 1 9", "n y 4 9"]);
        let files = ["all: { b: 9 }", "methods: { m: { b: 5 }, o: { like: m, only: [x] } }"];
        assert_eq!(resolve_files(&files), ["m x 1 5", "m y 1 5", "n y 4 9", "o x 1 5"]);
    }

    #[test]
    fn set_beats_every_file_and_a_list_sweeps() {
        assert_eq!(resolve(&["all: { b: 9 }"], &["b=6"], &["n"]).unwrap(), ["m x 1 9", "m y 1 9", "n y 4 6"]);
        assert_eq!(resolve(&[], &["methods.m.b=6"], &[]).unwrap(), ["m x 1 6", "m y 1 6", "n y 4 6"]);
        let swept = resolve(&[], &["a=5,6", "b=7,8"], &["n"]).unwrap();
        assert_eq!(swept[3..], ["n+a=5+b=7 y 5 7", "n+a=5+b=8 y 5 8", "n+a=6+b=7 y 6 7", "n+a=6+b=8 y 6 8"]);
    }

    #[test]
    fn errors_name_their_cause() {
        for (file, set, expected) in [
            ("method: {}", "a=1", "unknown field `method`"),
            ("methods: { n: { c: 1 } }", "a=1", "in the method n: unknown field `c`"),
            ("methods: { m: { tasks: { z: {} } } }", "a=1", "no task z"),
            ("methods: { m: { like: n } }", "a=1", "cycle"),
            ("methods: { ../up: { like: m } }", "a=1", "an id may hold"),
            ("", "a", "KEY=VALUE"),
            ("", "a=", "KEY=VALUE"),
            ("", "a=1,1", "twice"),
            ("", "methods.p.a=1", "the methods are m, n"),
            ("", "protocol.c=1,2", "one value"),
        ] {
            let message = format!("{:#}", resolve(&[file], &[set], &[]).unwrap_err());
            assert!(message.contains(expected), "{message}");
        }
    }
}
