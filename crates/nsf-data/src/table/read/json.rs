//! Reads JSON Lines, or a JSON array of objects. The keys of a nested object become columns such as `tags.host`.

use std::collections::HashMap;
use std::fmt;

use anyhow::{Result, anyhow};
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::Value;

use crate::table::column::{Column, TextColumn};
use crate::table::numbers::format_unambiguous;
use crate::table::{RowLocation, Table, check_size};

/// An object's entries in their written order, which [`Value`] does not keep.
struct Object(Vec<(String, Value)>);

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Object {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

#[derive(Default)]
struct TableBuilder {
    indices: HashMap<String, usize>,
    columns: Vec<(String, TextColumn)>,
    row_count: usize,
}

impl TableBuilder {
    fn push_row(&mut self, Object(entries): Object) -> Result<()> {
        entries.into_iter().try_for_each(|(key, value)| self.push_cell(key, value))?;
        self.row_count += 1;
        check_size(self.row_count, self.columns.len())
    }

    fn push_cell(&mut self, key: String, value: Value) -> Result<()> {
        let text = match value {
            Value::Object(entries) => {
                return entries
                    .into_iter()
                    .try_for_each(|(inner, value)| self.push_cell(format!("{key}.{inner}"), value));
            }
            Value::Null => String::new(),
            Value::String(text) => text,
            Value::Number(ref number) if let Some(float) = number.as_f64().filter(|_| number.is_f64()) => {
                format_unambiguous(float)
            }
            other => other.to_string(),
        };
        let index = *self.indices.entry(key).or_insert_with_key(|key| {
            self.columns.push((key.clone(), TextColumn::default()));
            self.columns.len() - 1
        });
        check_size(self.row_count, self.columns.len())?;
        // Earlier rows may lack the key, and of a key that is given twice the last value counts.
        self.columns[index].1.resize(self.row_count);
        self.columns[index].1.push(&text);
        Ok(())
    }

    fn build(self) -> Table {
        Table::from_columns(self.columns.into_iter().map(|(name, mut cells)| {
            cells.resize(self.row_count);
            (name, Column::Text(cells))
        }))
    }
}

/// Whether one of the first two lines starts an object or an array of them. The first may be a comment.
pub(super) fn is_json(text: &str) -> bool {
    let second_line = text.split_once('\n').map_or("", |(_, rest)| rest);
    [text, second_line].iter().any(|rest| {
        let rest = rest.trim_start();
        let object = rest.strip_prefix('[').unwrap_or(rest).trim_start().strip_prefix('{');
        object.is_some_and(|object| object.trim_start().starts_with('"'))
    })
}

pub(super) fn parse(text: &str) -> Result<Table> {
    let explain_error = |error| {
        anyhow!("it is not JSON Lines: {error}; write one object on each line, with null for a missing value or NaN")
    };
    let mut builder = TableBuilder::default();
    if text.trim_start().starts_with('[') {
        let objects: Vec<Object> = serde_json::from_str(text).map_err(explain_error)?;
        objects.into_iter().try_for_each(|object| builder.push_row(object))?;
        return Ok(builder.build());
    }
    let mut objects = serde_json::Deserializer::from_str(text).into_iter();
    let mut locations = Vec::new();
    let mut line_number = 1;
    let mut offset = 0;
    while let Some(object) = objects.next() {
        builder.push_row(object.map_err(explain_error)?)?;
        line_number += text[offset..objects.byte_offset()].matches('\n').count() as u32;
        offset = objects.byte_offset();
        locations.push(RowLocation::Line(line_number));
    }
    Ok(Table { locations, ..builder.build() })
}
