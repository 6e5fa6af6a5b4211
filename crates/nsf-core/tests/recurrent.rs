//! The recurrent NSF on a system whose forecasts are known: two correlated random walks, with missing values.

use nsf_base::statistics::mean;
use nsf_core::parts::{Anchor, QuantileSpline, to_vec};
use nsf_core::*;
use nsf_nn::{Step, gradcheck};

const CORRELATION: f64 = 0.7;
/// The standard deviation of a change over one unit of time.
const DIFFUSION: f64 = 0.5;

fn simulate_walks(count: u64, missing_fraction: f64) -> Dataset {
    let simulate_one = |seed: u64| {
        let rng = &mut Stream::new(seed);
        let mut state = [rng.normal(), rng.normal()];
        let mut times = vec![0.0];
        let mut values = Vec::new();
        for row in 0..24 {
            values.extend(state.map(|x| if rng.chance(missing_fraction) { f32::NAN } else { x as f32 }));
            let dt = rng.uniform(0.05, 0.2);
            let common = rng.normal() * CORRELATION.sqrt();
            state = state.map(|x| x + DIFFUSION * dt.sqrt() * (common + (1.0 - CORRELATION).sqrt() * rng.normal()));
            times.push(times[row] + dt);
        }
        Series::new(times[..24].to_vec(), values, 2).unwrap()
    };
    Dataset::new((0..count).map(simulate_one).collect()).unwrap()
}

fn build_config() -> RecurrentConfig {
    RecurrentConfig { width: 12, code: 4, head: vec![16], rows: 24, batch: 16, ..RecurrentConfig::default() }
}

fn build_extended_config() -> RecurrentConfig {
    RecurrentConfig {
        known: CovariateConfig { periods: vec![0.7], ..CovariateConfig::default() },
        log_uniform: true,
        extended_lags: true,
        bounds: true,
        calendar: Some(CalendarConfig { start: 0.0, intervals: 40 }),
        ensemble: Some(2),
        ..build_config()
    }
}

#[test]
fn it_learns_the_marginals_and_the_dependence_of_correlated_walks() -> Result<()> {
    let data = simulate_walks(2000, 0.1);
    let model = RecurrentNsf::new(2, &build_config(), 0)?;
    fit(&model, &data, Trainer::new(&TrainConfig { steps: 1500, learning_rate: 1e-2, ..Default::default() }, 0), None)?;
    let history = Series::new(vec![0.0, 0.1, 0.2, 0.3], vec![0.5, -0.4, 0.4, -0.5, 0.5, -0.6, 0.6, -0.5], 2)?;
    let samples = to_vec(&model.forecast(&history, &Query::new(&[0.5, 0.9], 20_000), &mut Stream::new(0))?)?;
    let change = |row: &[f32], cell: usize| f64::from(row[cell] - history.row(3)[cell % 2]);
    let moment =
        |a: usize, b: usize| mean(samples.chunks(4).map(|row| change(row, a) * change(row, b))) / DIFFUSION.powi(2);
    assert!(mean(samples.chunks(4).map(|row| change(row, 2))).abs() < 0.05);
    for (a, b, expected) in [(0, 0, 0.2), (3, 3, 0.6), (0, 2, 0.2), (2, 3, 0.6 * CORRELATION)] {
        assert!((moment(a, b) / expected - 1.0).abs() < 0.2, "cells {a} and {b}: {} against {expected}", moment(a, b));
    }

    let directory = tempfile::tempdir().unwrap();
    model.save(&directory.path().join("model"))?;
    let loaded = RecurrentNsf::load(directory.path().join("model"))?;
    assert_eq!(to_vec(&loaded.forecast(&history, &Query::new(&[0.5, 0.9], 20_000), &mut Stream::new(0))?)?, samples);
    Ok(())
}

#[test]
fn gradients_match_finite_differences() -> Result<()> {
    let data = simulate_walks(3, 0.4);
    for config in [build_config(), build_extended_config()] {
        let model = RecurrentNsf::new(2, &RecurrentConfig { batch: 2, rows: 5, ..config }, 0)?;
        gradcheck::perturb_weights(model.weights(), 0.2, &mut Stream::new(0))?;
        model.initialise(&data)?;
        gradcheck::check_gradients(model.weights(), |weights| {
            model.loss(weights, &data, Step::LAST, &mut Stream::new(0))
        })?;
    }
    Ok(())
}

#[test]
fn extended_lags_read_no_row_after_the_origin() -> Result<()> {
    let data = simulate_walks(20, 0.2);
    let model = RecurrentNsf::new(2, &build_extended_config(), 0)?;
    gradcheck::perturb_weights(model.weights(), 0.3, &mut Stream::new(0))?;
    model.initialise(&data)?;
    let series = &data.series()[0];
    assert_eq!(predict_from_row_five(&model, series), predict_from_row_five(&model, &series.slice(0..6)));
    Ok(())
}

/// Each series is max(0, wave(t) + noise), where the wave is common to all and jumps at random from row to row.
#[test]
fn a_calendar_and_a_bound_give_the_common_course_and_its_point_mass() -> Result<()> {
    const NOISE_SD: f64 = 0.5;
    let times: Vec<f64> = (0..24).map(|row| f64::from(row) * 0.1).collect();
    let wave = Stream::new(1000).normals(24);
    let simulate_one = |seed: u64| {
        let rng = &mut Stream::new(seed);
        Series::new(
            times.clone(),
            wave.iter().map(|level| (level + (NOISE_SD * rng.normal()) as f32).max(0.0)).collect(),
            1,
        )
    };
    let data = Dataset::new((0..600).map(simulate_one).collect::<Result<_>>()?)?;
    let model =
        RecurrentNsf::new(1, &RecurrentConfig { known: CovariateConfig::default(), ..build_extended_config() }, 0)?;
    fit(&model, &data, Trainer::new(&TrainConfig { steps: 600, learning_rate: 1e-2, ..Default::default() }, 0), None)?;
    let samples = to_vec(&model.forecast(
        &simulate_one(600)?.slice(0..12),
        &Query::new(&times[12..18], 4000),
        &mut Stream::new(0),
    )?)?;
    assert!(samples.iter().all(|&sample| sample >= 0.0));
    for (step, &level) in wave[12..18].iter().enumerate() {
        let compute_cdf = |x: f32| mean(samples[step..].iter().step_by(6).map(|&sample| f64::from(sample <= x)));
        let compute_true_cdf = |x: f32| nsf_base::normal::cdf(f64::from(x - level) / NOISE_SD);
        for x in [0.25, 0.5, 1.0, 1.5] {
            assert!((compute_cdf(x) - compute_true_cdf(x)).abs() < 0.1, "step {step}: {} at {x}", compute_cdf(x));
        }
        // The spline rounds the corner at the bound, so a part of the point mass lies just above it.
        let mass_ratio = compute_cdf(0.0) / compute_true_cdf(0.0);
        assert!((0.3..1.2).contains(&mass_ratio), "step {step}: {mass_ratio} of the true point mass");
    }
    Ok(())
}

/// The distribution of the first channel, from row 5 of a window on all rows.
fn predict_from_row_five(model: &RecurrentNsf, series: &Series) -> QuantileSpline {
    let mut batch = model.create_batch().unwrap();
    batch.push_window(series, &[], 0..series.len()).unwrap();
    batch.push_query(5, TimePoint::at(1e9));
    batch.push_cell(0, Anchor::STANDARD);
    model.predict(&batch).unwrap()[0]
}

#[test]
fn an_untrained_model_keeps_its_anchor_and_any_weights_give_a_bounded_causal_correction() -> Result<()> {
    let series = simulate_walks(1, 0.2).series()[0].clone();
    let model = RecurrentNsf::new(2, &build_config(), 0)?;
    let untrained = predict_from_row_five(&model, &series);
    assert!(untrained.knots.iter().zip(QuantileSpline::standard().knots).all(|(a, b)| (a - b).abs() < 1e-5));

    gradcheck::perturb_weights(model.weights(), 3.0, &mut Stream::new(0))?;
    let scale_from = |first_row: usize| {
        let values = series.values().iter().enumerate().map(|(at, &x)| if at / 2 >= first_row { 1e20 * x } else { x });
        predict_from_row_five(&model, &Series::new(series.times().to_vec(), values.collect(), 2).unwrap())
    };
    assert_eq!(scale_from(6), predict_from_row_five(&model, &series));
    assert!(scale_from(0).is_valid() && scale_from(0).knots.iter().all(|knot| knot.abs() < 120.0));
    Ok(())
}
