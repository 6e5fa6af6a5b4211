//! What holds for every model, on random series of many kinds.

#[expect(dead_code, reason = "the other tests use the rest")]
mod common;

use std::f64::consts::TAU;

use common::{create_observations, create_request, list_forecasts, sample_paths};
use nsf_base::statistics::EmpiricalDistribution;
use nsf_forecast::{Bounds, Kind, Model, Observations, Record, Request, Settings, Stream};

const KINDS: [Kind; 5] = [Kind::Auto, Kind::Linear, Kind::Direct, Kind::Latent, Kind::Recurrent];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Support {
    Real,
    Positive,
    Counts,
    ZeroInflated,
    Percentage,
    RunningTotal,
}

/// One to three series of random length, memory, trend, season and spacing, with some values missing.
fn sample_series(support: Support, rng: &mut Stream) -> Vec<Record> {
    let row_count = [60, 120, 400][rng.below(3)];
    let memory: f64 = [0.0, 0.7, 0.98][rng.below(3)];
    let amplitude = rng.uniform(0.0, 1.5);
    let trend = rng.normal() / row_count as f64;
    let create_series = |index: usize| {
        let mut record = Record::new(&index.to_string(), Vec::new(), Vec::new());
        let mut state = 0.0;
        let mut total = 0.0;
        for row in 0..row_count {
            state = memory * state + (1.0 - memory * memory).sqrt() * rng.normal();
            let z = state + trend * row as f64 + amplitude * (TAU * row as f64 / 9.0).sin();
            total += (3.0 * z.exp()).floor();
            let value = match support {
                Support::Real => z - 1.0,
                Support::Positive => (2.0 * z).exp(),
                Support::Counts => (2.0 * z.exp()).floor(),
                Support::ZeroInflated => z.max(0.0),
                Support::Percentage => (70.0 + 40.0 * z).clamp(0.0, 100.0),
                Support::RunningTotal => total,
            };
            if rng.chance(0.85) {
                record.times.push(row as f64);
                record.values.push(if row > 2 && rng.chance(0.03) { f64::NAN } else { value });
            }
        }
        record
    };
    (0..[1, 1, 3][row_count % 7 % 3]).map(create_series).collect()
}

fn fit_briefly(data: &Observations, kind: Kind, bounds: Vec<Bounds>) -> Model {
    Model::fit(data, &Settings { model: kind, steps: Some(30), bounds, ..Settings::default() }).unwrap()
}

#[test]
fn every_output_is_finite_and_within_the_support() {
    let supports = [
        Support::Real,
        Support::Positive,
        Support::Counts,
        Support::ZeroInflated,
        Support::Percentage,
        Support::RunningTotal,
    ];
    for seed in 0..60 {
        let support = supports[seed % 6];
        let kind = KINDS[seed % 5];
        let data = create_observations(sample_series(support, &mut Stream::new(seed as u64)));
        let bounds = (support == Support::Percentage).then(|| "x=0:100".parse().unwrap());
        let model = fit_briefly(&data, kind, bounds.into_iter().collect());
        let request = Request { samples: 50, ..create_request(2000.0, 50.0) };
        let paths = sample_paths(&model, &data, &request);
        let forecasts = list_forecasts(&model, &data, &request);
        let is_within_bounds = |value: f64| match support {
            Support::Real => value.is_finite(),
            Support::Percentage => (0.0..=100.0).contains(&value),
            _ => value >= 0.0 && value.is_finite(),
        };
        let is_integer = matches!(support, Support::Counts | Support::RunningTotal);
        let mut values = paths.iter().chain(forecasts.iter().flat_map(|cell| &cell.quantiles));
        let label = format!("seed {seed}, {support:?}, {kind:?}");
        assert!(values.all(|&value| is_within_bounds(value) && (!is_integer || value.fract() == 0.0)), "{label}");
        assert!(forecasts.iter().all(|cell| is_within_bounds(cell.mean) && cell.sd.is_finite()), "{label}");
        assert!(support != Support::RunningTotal || paths.chunks(40).all(<[f64]>::is_sorted), "{label}");
        assert!(model.score(&data, None).unwrap().model.nll.is_finite(), "{label}");
    }
}

#[test]
fn a_change_of_units_changes_the_forecasts_alike() {
    for seed in 0..10 {
        let records = sample_series(Support::Real, &mut Stream::new(seed));
        let convert = |value: f64| 1e6 * value - 3e7;
        let convert_record = |record: &Record| Record {
            times: record.times.iter().map(|time| 1e9 + 64.0 * time).collect(),
            values: record.values.iter().copied().map(convert).collect(),
            ..record.clone()
        };
        let converted = create_observations(records.iter().map(convert_record).collect());
        let forecast = |data: &Observations, step: f64| {
            list_forecasts(
                &fit_briefly(data, KINDS[seed as usize % 5], Vec::new()),
                data,
                &create_request(10.0 * step, step),
            )
        };
        for (original, other) in forecast(&create_observations(records), 1.0).iter().zip(forecast(&converted, 64.0)) {
            let mut pairs = original.quantiles.iter().zip(&other.quantiles);
            assert!(
                pairs.all(|(&a, b)| (convert(a) - b).abs() < 0.02 * other.sd),
                "seed {seed}: {original:?} against {other:?}"
            );
        }
    }
}

#[test]
fn sampled_paths_have_the_quantiles_of_the_forecast() {
    for seed in 0..15 {
        let support = [Support::Real, Support::Positive, Support::Counts][seed % 3];
        let records = sample_series(support, &mut Stream::new(seed as u64));
        let history = create_observations(records[..1].to_vec());
        let model = fit_briefly(&create_observations(records), KINDS[seed % 5], Vec::new());
        let request = Request { samples: 10_000, ..create_request(24.0, 2.0) };
        let paths = sample_paths(&model, &history, &Request { seed: 1, ..request.clone() });
        for (step, cell) in list_forecasts(&model, &history, &request).iter().enumerate() {
            let samples = EmpiricalDistribution::new(paths[step..].iter().step_by(12).copied());
            for (&probability, &quantile) in request.quantiles.iter().zip(&cell.quantiles) {
                let range = samples.quantile(probability - 0.035)..=samples.quantile(probability + 0.035);
                assert!(range.contains(&quantile), "seed {seed}: {cell:?} against {range:?}");
            }
        }
    }
}

#[test]
fn a_saved_model_forecasts_as_it_did_in_memory() {
    let path = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("round-trip.nsf");
    for (seed, kind) in (0..).zip(KINDS) {
        let data = create_observations(sample_series(Support::Positive, &mut Stream::new(seed)));
        let model = fit_briefly(&data, kind, Vec::new());
        model.save(&path).unwrap();
        let request = create_request(5.0, 1.0);
        assert_eq!(
            list_forecasts(&model, &data, &request),
            list_forecasts(&Model::load(&path).unwrap(), &data, &request)
        );
    }
}
