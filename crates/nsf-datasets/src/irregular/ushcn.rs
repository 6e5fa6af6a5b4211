//! USHCN: four years of five daily climate variables at 1,114 stations, thinned at random and already standardised.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use super::{Panel, Record, parse_splits};

/// The file's name in the manifest.
pub const FILES: [&str; 1] = ["ushcn/small_chunked_sporadic.csv"];
const CHANNELS: [&str; 5] = ["precipitation", "snowfall", "snow depth", "maximum temperature", "minimum temperature"];
const CUTOFF: f64 = 150.0;

struct Row {
    time: f64,
    values: [f64; CHANNELS.len()],
}

/// Parses the CSV file. Each line has an id, a time, five values and five masks.
pub fn parse(bytes: &[u8]) -> Result<Panel> {
    let mut stations: BTreeMap<u32, Vec<Row>> = BTreeMap::new();
    for (line, cells) in (2..).zip(csv::Reader::from_reader(bytes).deserialize()) {
        let cells: [f64; 2 + 2 * CHANNELS.len()] = cells.with_context(|| format!("line {line}"))?;
        ensure!(cells.iter().all(|cell| cell.is_finite()), "line {line} has a number that is not finite");
        let (values, masks) = cells[2..].split_at(CHANNELS.len());
        let values = std::array::from_fn(|channel| if masks[channel] > 0.0 { values[channel] } else { f64::NAN });
        stations.entry(cells[0] as u32).or_default().push(Row { time: cells[1], values });
    }
    let build_record = |(id, mut rows): (u32, Vec<Row>)| {
        rows.sort_by(|a, b| a.time.total_cmp(&b.time));
        Record {
            id,
            times: rows.iter().map(|row| row.time).collect(),
            values: rows.iter().flat_map(|row| row.values).collect(),
        }
    };
    let records: Vec<Record> = stations.into_iter().map(build_record).collect();
    let splits = parse_splits(include_str!("../../splits/ushcn.txt"), records.len())?;
    Ok(Panel { channels: CHANNELS.map(String::from).into(), records, cutoff: CUTOFF, splits })
}
