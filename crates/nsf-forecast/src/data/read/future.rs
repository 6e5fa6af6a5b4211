//! Tables of the times to forecast, with their controls.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result};
use nsf_data::Table;

use crate::{Columns, Observations, Record};

impl Observations {
    /// Reads a table of other times for these series, with their controls. Without a series column it serves them
    /// all. Static covariates are those of these series.
    pub fn read_future(&self, path: impl AsRef<Path>) -> Result<Self> {
        self.read_future_table(Table::read(path.as_ref(), &[&self.columns.time], self.columns.conventions.clone())?)
    }

    /// As [`Self::read_future`], from a table in memory, whose options override those of these series.
    pub fn read_future_table(&self, table: Table) -> Result<Self> {
        let table = table.with_default_options(self.columns.conventions.clone());
        let dynamic = self.columns.covariates.iter().filter(|covariate| !covariate.is_static).cloned().collect();
        let columns = Columns { values: Vec::new(), log: Vec::new(), ..self.columns.clone() }.with_covariates(dynamic);
        let future = Self::from_table_like(&table, &columns, &self.clock)?;
        if future.columns.covariates == self.columns.covariates { Ok(future) } else { self.append_statics(future) }
    }

    /// `future`, which has only the dynamic controls, with the static ones of these series after them.
    fn append_statics(&self, future: Self) -> Result<Self> {
        let dynamic_count = future.columns.controls.len();
        let extend_series = |past: &Record, index: usize| {
            let later = &future.records[index];
            let rows = (0..later.len()).flat_map(|row| [later.controls_at(row), &past.controls_at(0)[dynamic_count..]]);
            let controls = rows.flatten().copied().collect();
            (Record { name: past.name.clone(), controls, ..later.clone() }, future.annotations[index].clone())
        };
        let serves_all =
            future.records.len() == 1 && (future.columns.series.is_none() || self.columns.series.is_none());
        let series = if serves_all {
            self.records.iter().map(|past| extend_series(past, 0)).collect()
        } else {
            let known: HashMap<&String, &Record> = self.records.iter().map(|past| (&past.name, past)).collect();
            let extend_by_name = |(index, Record { name, .. }): (usize, &Record)| {
                let past = known
                    .get(name)
                    .with_context(|| format!("the series {name} is asked for, but the history does not have it"))?;
                Ok(extend_series(past, index))
            };
            future.records.iter().enumerate().map(extend_by_name).collect::<Result<_>>()?
        };
        let columns = Columns { series: self.columns.series.clone(), ..future.columns };
        Ok(Self::from_series(
            columns.with_covariates(self.columns.covariates.clone()),
            future.clock,
            series,
            future.counts,
        ))
    }
}
