//! Irregularly timed paths of the reference systems, as a table to try the rest on.

use anyhow::Result;
use nsf_core::Stream;
use nsf_data::{Cells, Destination, Rows};
use nsf_sde::systems::{self, CoxIngersollRoss, DoubleWell, GeometricBrownian, Lorenz, OrnsteinUhlenbeck, System};

use crate::{Error, demand};

/// The systems that [`simulate`] knows.
pub const SYSTEMS: [&str; 5] = ["lorenz", "ou", "gbm", "cir", "double-well"];
/// The most rows of one path, and of all together.
const MAX_PATH_ROWS: usize = 1_000_000;
const MAX_ROWS: usize = 100_000_000;
/// Rows simulated at once.
const BATCH_ROWS: usize = 100_000;

/// Writes `series,time` and the state, for `paths` paths of `rows` rows.
pub fn simulate(name: &str, [paths, rows]: [usize; 2], seed: u64, destination: &Destination) -> Result<()> {
    let known: Option<(Box<dyn System>, f64)> = match name {
        "lorenz" => Some((Box::new(Lorenz::default()), 0.05)),
        "ou" => Some((Box::new(OrnsteinUhlenbeck::default()), 0.5)),
        "gbm" => Some((Box::new(GeometricBrownian::default()), 0.2)),
        "cir" => Some((Box::new(CoxIngersollRoss::default()), 0.5)),
        "double-well" => Some((Box::new(DoubleWell::default()), 0.5)),
        _ => None,
    };
    let (system, max_dt) = known
        .ok_or_else(|| Error::usage(format!("there is no system {name}; the systems are {}", SYSTEMS.join(", "))))?;
    demand!(
        paths > 0 && (1..=MAX_PATH_ROWS).contains(&rows) && paths.saturating_mul(rows) <= MAX_ROWS,
        "there must be at least one path and one row, and the limits are {} rows in a path and {} in all",
        MAX_PATH_ROWS,
        MAX_ROWS
    );
    destination.check_room(paths * rows * (2 + system.dim()))?;
    let each = BATCH_ROWS.div_ceil(rows);
    let batch = |first: usize| -> Result<Rows> {
        let sampled = systems::simulate(
            &*system,
            each.min(paths - first),
            rows,
            |rng| max_dt * rng.uniform(0.1, 1.0),
            &Stream::new(seed).numbered(first as u64),
        );
        let keys = [
            (
                "series".into(),
                Cells::Counts((0..sampled.len() * rows).map(|row| (first + row / rows) as u32).collect()),
            ),
            ("time".into(), Cells::Numbers(sampled.iter().flat_map(|path| &path.times).copied().collect())),
        ];
        let column = |index: usize| {
            Cells::Numbers(
                sampled.iter().flat_map(|path| path.states[index..].iter().step_by(system.dim())).copied().collect(),
            )
        };
        Ok(keys
            .into_iter()
            .chain(
                ["x", "y", "z"]
                    .into_iter()
                    .take(system.dim())
                    .enumerate()
                    .map(|(index, name)| (name.into(), column(index))),
            )
            .collect())
    };
    destination.write((0..paths).step_by(each).map(batch))
}
