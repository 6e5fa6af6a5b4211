//! What holds for every baseline: right gradients, and finite forecasts of the right shape.

mod common;

use baselines::*;
use common::{build_context_models, build_models, series};
use nsf_core::parts::to_vec;
use nsf_core::{Dataset, Forecaster, Query, Series, WindowsConfig};
use nsf_nn::{Step, Stream, gradcheck};
use nsf_sde::Solver;

#[test]
fn gradients_match_finite_differences() {
    let data = Dataset::new(vec![series(4), series(3)]).unwrap();
    for model in build_models() {
        gradcheck::perturb_weights(model.weights(), 0.1, &mut Stream::new(0)).unwrap();
        // ARCTA's kernel is stationary, so a shift of its time warp changes nothing.
        let checked = gradcheck::check_gradients_except(model.weights(), &["warp.1.bias"], |weights| {
            model.loss(weights, &data, Step::LAST, &mut Stream::new(0))
        });
        checked.unwrap_or_else(|error| panic!("{:?}: {error}", model.describe()));
    }
}

#[test]
fn forecasts_start_from_any_history() {
    for model in build_models() {
        let forecasts = [1, 2, 4]
            .map(|rows| model.forecast(&series(rows), &Query::new(&[0.7, 1.25], 5), &mut Stream::new(0)).unwrap());
        assert!(
            forecasts
                .iter()
                .all(|draws| draws.dims() == [5, 2, 2] && to_vec(draws).unwrap().iter().all(|value| value.is_finite()))
        );
        assert_ne!(to_vec(&forecasts[1]).unwrap(), to_vec(&forecasts[2]).unwrap());
    }
}

#[test]
fn a_forecast_depends_on_the_first_row_of_a_context() {
    for model in build_context_models() {
        let [complete, shortened] = [0, 1].map(|start| {
            let forecast = model.forecast(&series(4).slice(start..4), &Query::new(&[1.0], 2), &mut Stream::new(0));
            to_vec(&forecast.unwrap()).unwrap()
        });
        assert_ne!(complete, shortened);
    }
}

#[test]
fn npode_has_right_gradients_and_learns_a_circle() {
    let circle = |time: f64| [time.cos() as f32, 2.0 * time.sin() as f32];
    let times: Vec<f64> = (0..70).map(|row| f64::from(row) / 10.0).collect();
    let path = Series::new(times.clone(), times.into_iter().flat_map(circle).collect(), 2).unwrap();
    let (data, windows) =
        (Dataset::new(vec![path.clone()]).unwrap(), WindowsConfig { batch: 4, rows: 10, ..WindowsConfig::default() });
    let model = NpOde::new(2, &NpOdeConfig { windows, ..NpOdeConfig::default() }, 0).unwrap();
    model.initialise(&data).unwrap();
    gradcheck::check_gradients(model.weights(), |weights| model.loss(weights, &data, Step::LAST, &mut Stream::new(0)))
        .unwrap();
    nsf_core::fit(
        &model,
        &data,
        nsf_core::Trainer::new(&nsf_core::TrainConfig { steps: 200, ..Default::default() }, 0),
        None,
    )
    .unwrap();
    let query = Query { observation_noise: false, ..Query::new(&[3.0], 1) };
    let forecast = to_vec(&model.forecast(&path.slice(0..2), &query, &mut Stream::new(0)).unwrap()).unwrap();
    assert!(forecast.iter().zip(circle(3.0)).all(|(found, exact)| (found - exact).abs() < 0.1), "{forecast:?}");
}

#[test]
fn euler_steps_cost_what_the_paper_says_within_a_tenth() {
    let sampling = SolverConfig { solver: Solver::Euler, step: 0.01 };
    let stable = |kind| GenerativeConfig {
        latent: 64,
        prior: PriorConfig { stable: Some(kind), drift: vec![64; 2], ..PriorConfig::default() },
        sampling,
        ..Default::default()
    };
    let cases = [
        (GenerativeConfig { sampling, ..Default::default() }, 3760.0),
        (stable(Stable::Lsde), 6699.0),
        (stable(Stable::Lnsde), 7548.0),
        (stable(Stable::Gsde), 7548.0),
    ];
    for (generative, published) in cases {
        let kflops =
            LatentSde::new(3, &LatentSdeConfig { generative, ..Default::default() }, 0).unwrap().flops(1.0).unwrap()
                as f64
                / 1e3;
        assert!((kflops / published - 1.0).abs() < 0.1, "{kflops} against {published}");
    }
}

#[test]
fn weight_decay_leaves_the_grid_and_the_basis_of_npode_unchanged() {
    let times: Vec<f64> = (0..40).map(|row| f64::from(row) / 10.0).collect();
    let values = times.iter().flat_map(|time| [time.cos() as f32, time.sin() as f32]).collect();
    let data = Dataset::new(vec![Series::new(times, values, 2).unwrap()]).unwrap();
    let model = NpOde::new(2, &NpOdeConfig::default(), 0).unwrap();
    model.initialise(&data).unwrap();
    let before = model.weights().to_arrays().unwrap();
    let training = nsf_core::TrainConfig { steps: 10, warmup: 0, weight_decay: 1.0, ..Default::default() };
    nsf_core::fit(&model, &data, nsf_core::Trainer::new(&training, 0), None).unwrap();
    let after = model.weights().to_arrays().unwrap();
    assert_ne!(after["field"], before["field"]);
    assert_eq!(after["fixed.grid"], before["fixed.grid"]);
    assert_eq!(after["fixed.basis"], before["fixed.basis"]);
}
