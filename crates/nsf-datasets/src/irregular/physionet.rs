//! PhysioNet 2012: 37 measurements over the first 48 hours of 11,981 stays in intensive care, averaged by the hour.
//!
//! The published figures depend on two lossy steps, which are kept: the line that opens each new hour is discarded,
//! and so is a record's last hour.

use std::io::Read;

use anyhow::{Context, Result};
use flate2::read::GzDecoder;

use super::{Panel, Record, parse_splits, standardise};

/// The files' names in the manifest.
pub const FILES: [&str; 3] = ["physionet2012/set-a.tar.gz", "physionet2012/set-b.tar.gz", "physionet2012/set-c.tar.gz"];
#[rustfmt::skip]
const CHANNELS: [&str; 37] = [
    "pH", "PaCO2", "PaO2", "FiO2", "MechVent", "DiasABP", "HR", "MAP", "SysABP", "Temp", "GCS", "Urine", "Weight", "HCT",
    "BUN", "Creatinine", "Glucose", "HCO3", "Mg", "Platelets", "K", "Na", "WBC", "NIDiasABP", "NIMAP", "NISysABP",
    "RespRate", "ALP", "ALT", "AST", "Bilirubin", "SaO2", "Lactate", "Albumin", "TroponinT", "Cholesterol", "TroponinI",
];
/// Descriptors of the patient, which are skipped where they are stamped 00:00.
const DESCRIPTORS: [&str; 5] = ["Age", "Gender", "Height", "ICUType", "Weight"];
const CUTOFF: f64 = 36.0;
/// A standardised value of at least this size is missing.
const MAX_DEVIATION: f64 = 5.0;

#[derive(Clone, Copy, Default)]
struct Total {
    sum: f64,
    count: f64,
}

fn parse_record(text: &str) -> Result<Record> {
    let mut record = Record::default();
    let mut current_hour: Option<u32> = None;
    let mut totals = [Total::default(); CHANNELS.len()];
    for line in text.lines().skip(1) {
        let describe = || format!("the line {line:?} is not of the form HH:MM,name,number");
        let [stamp, name, value] = line.split(',').collect::<Vec<_>>().try_into().ok().with_context(describe)?;
        if name == "RecordID" {
            record.id = value.parse().with_context(describe)?;
        }
        if name == "RecordID" || stamp == "00:00" && DESCRIPTORS.contains(&name) {
            continue;
        }
        let hour: u32 = stamp.split(':').next().unwrap_or(stamp).parse().with_context(describe)?;
        if let Some(finished) = current_hour.filter(|&current| current != hour) {
            record.times.push(finished.into());
            // A channel with no reading is 0/0, which is NaN.
            record.values.extend(totals.iter_mut().map(std::mem::take).map(|total| total.sum / total.count));
            current_hour = Some(hour);
        } else if let Some(channel) = CHANNELS.iter().position(|&channel| channel == name) {
            totals[channel].sum += value.parse::<f64>().with_context(describe)?;
            totals[channel].count += 1.0;
            current_hour = Some(hour);
        }
    }
    Ok(record)
}

/// Parses the three gzipped archives, each with a text file for each stay.
pub fn parse(archives: &[Vec<u8>]) -> Result<Panel> {
    let mut records = Vec::new();
    for archive in archives {
        for entry in tar::Archive::new(GzDecoder::new(&archive[..])).entries()? {
            let mut entry = entry?;
            let mut text = String::new();
            entry.read_to_string(&mut text)?;
            let name = entry.path()?;
            records.push(parse_record(&text).with_context(|| name.display().to_string())?);
        }
    }
    records.retain(|record| !record.times.is_empty());
    records.sort_by_key(|record| record.id);
    standardise(&mut records, CHANNELS.len());
    let values = records.iter_mut().flat_map(|record| &mut record.values);
    values.filter(|value| value.abs() >= MAX_DEVIATION).for_each(|value| *value = f64::NAN);
    let splits = parse_splits(include_str!("../../splits/physionet.txt"), records.len())?;
    Ok(Panel { channels: CHANNELS.map(String::from).into(), records, cutoff: CUTOFF, splits })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_hour_is_averaged_without_its_opening_line_and_the_last_hour_is_dropped() {
        let text = "Time,Parameter,Value\n00:00,RecordID,7\n00:00,Weight,80\n00:10,HR,60\n00:50,HR,70\n\
                    02:05,HR,999\n02:06,pH,7.4\n02:30,HR,90\n03:00,HR,999\n03:10,HR,999\n";
        let record = parse_record(text).unwrap();
        assert_eq!((record.id, &record.times[..]), (7, &[0.0, 2.0][..]));
        let values: Vec<_> = record.values.iter().copied().enumerate().filter(|(_, value)| !value.is_nan()).collect();
        assert_eq!(values, [(6, 65.0), (37, 7.4), (43, 90.0)]);
    }
}
