//! Imputed values and sampled bridges, against closed forms and a true simulator.

#[expect(dead_code, reason = "the other tests use the rest")]
mod common;

use common::{accumulate, create_observations, create_regular, sample_paths, sample_random_walk};
use nsf_base::normal::{self, Moments};
use nsf_base::statistics::{mean, variance};
use nsf_forecast::{Ahead, Kind, MarginalForecast, Model, Observations, Record, Request, Settings, Stream};
use nsf_sde::systems::{DoubleWell, System, simulate};

fn fit_kind(data: &Observations, kind: Kind) -> Model {
    Model::fit(data, &Settings { model: kind, level: Some(true), ..Settings::default() }).unwrap()
}

fn impute(model: &Model, history: &Observations, ahead: Ahead) -> Vec<MarginalForecast> {
    let request = Request { samples: 500, ..Request::new(ahead) };
    let plan = model.plan_imputation(history, &request).unwrap();
    plan.forecasts().flat_map(Result::unwrap).flat_map(|forecast| forecast.outlooks).collect()
}

fn create_times(times: Vec<f64>) -> Ahead {
    let values = vec![f64::NAN; times.len()];
    Ahead::At(Box::new(create_observations(vec![Record::new("a", times, values)])))
}

/// dx = −x dt + √2 dW at steps of 0.2.
fn sample_ornstein_uhlenbeck(row_count: usize, rng: &mut Stream) -> Vec<f64> {
    let decay = (-0.2f64).exp();
    let advance = |x: &f64| Some(decay * x + (1.0 - decay * decay).sqrt() * rng.normal());
    std::iter::successors(Some(0.0), advance).take(row_count).collect()
}

fn compute_rmse(estimates: impl Iterator<Item = f64>, truths: &[f64]) -> f64 {
    mean(estimates.zip(truths).map(|(estimate, truth)| (estimate - truth).powi(2))).sqrt()
}

fn compute_coverage(cells: &[MarginalForecast], truths: &[f64]) -> f64 {
    mean(
        cells
            .iter()
            .zip(truths)
            .map(|(cell, truth)| f64::from((cell.quantiles[0]..=cell.quantiles[2]).contains(truth))),
    )
}

#[test]
fn imputed_cells_of_an_ornstein_uhlenbeck_series_match_the_exact_bridge() {
    let rng = &mut Stream::new(0);
    let path = sample_ornstein_uhlenbeck(3000, rng);
    let is_missing: Vec<bool> = (0..3000).map(|row| row % 2999 != 0 && (rng.chance(0.3) || row % 200 > 187)).collect();
    let data =
        create_regular(path.iter().zip(&is_missing).map(|(&x, &is_missing)| if is_missing { f64::NAN } else { x }));
    let rows: Vec<usize> = (0..3000).filter(|&row| is_missing[row]).collect();
    let truths: Vec<f64> = rows.iter().map(|&row| path[row]).collect();
    let compute_exact_bridge = |&row: &usize| {
        let before = (0..row).rfind(|&other| !is_missing[other]).unwrap();
        let after = (row..3000).find(|&other| !is_missing[other]).unwrap();
        let [first, second, whole] =
            [row - before, after - row, after - before].map(|steps| (0.2 * steps as f64).sinh());
        Moments { mean: (path[before] * second + path[after] * first) / whole, variance: 2.0 * first * second / whole }
    };
    let exact: Vec<Moments> = rows.iter().map(compute_exact_bridge).collect();
    let exact_rmse = compute_rmse(exact.iter().map(|bridge| bridge.mean), &truths);
    for kind in [Kind::Linear, Kind::Direct, Kind::Latent, Kind::Recurrent] {
        let cells = impute(&fit_kind(&data, kind), &data, Ahead::Missing);
        assert_eq!(cells.len(), rows.len());
        let ratio = compute_rmse(cells.iter().map(|cell| cell.mean), &truths) / exact_rmse;
        // The exact bridge's probability of each interval, which has none of the noise of counting.
        let coverage = mean(cells.iter().zip(&exact).map(|(cell, bridge)| {
            let [lower, upper] =
                [0, 2].map(|k| normal::cdf((cell.quantiles[k] - bridge.mean) / bridge.variance.sqrt()));
            upper - lower
        }));
        println!("{kind:?}: RMSE {ratio:.3} times the exact bridge's, coverage {coverage:.3}");
        assert!(ratio < 1.05, "{kind:?}: {ratio}");
        assert!((0.87..0.93).contains(&coverage), "{kind:?}: {coverage}");
    }
}

#[test]
fn paths_across_a_gap_in_a_random_walk_are_brownian_bridges() {
    let walk = sample_random_walk(3000, 0);
    let data = create_regular((0..3000).map(|row| if (1001..1100).contains(&row) { f64::NAN } else { walk[row] }));
    let request = Request::new(create_times(vec![1000.0, 1010.0, 1050.0, 1100.0, 3024.0]));
    let samples = sample_paths(&fit_kind(&data, Kind::Linear), &data, &request);
    let paths = samples.as_chunks::<5>().0;
    assert!(paths.iter().all(|path| [path[0], path[3]] == [walk[1000], walk[1100]]));
    // Between two times, a bridge changes by their fraction of its whole change.
    for (from, to, fraction) in [(0, 1, 0.1), (1, 2, 0.4), (0, 2, 0.5)] {
        let changes = paths.iter().map(|path| path[to] - path[from]);
        let sd = f64::sqrt(100.0 * fraction * (1.0 - fraction));
        assert!((mean(changes.clone()) - fraction * (walk[1100] - walk[1000])).abs() < 0.3 * sd);
        assert!((variance(changes).sqrt() / sd - 1.0).abs() < 0.15);
    }
    assert!((variance(paths.iter().map(|path| path[4])).sqrt() / 5.0 - 1.0).abs() < 0.15);
}

#[test]
fn a_correlated_variable_informs_the_missing_cells_of_another() {
    let rng = &mut Stream::new(1);
    let [first, noise] = [(); 2].map(|()| sample_ornstein_uhlenbeck(2000, rng));
    let second: Vec<f64> = first.iter().zip(&noise).map(|(x, noise)| 0.9 * x + 0.19f64.sqrt() * noise).collect();
    let is_missing = |row: usize| (20..30).contains(&(row % 40));
    let values = (0..2000).flat_map(|row| [first[row], if is_missing(row) { f64::NAN } else { second[row] }]);
    let data = create_observations(vec![Record::new("a", (0..2000).map(f64::from).collect(), values.collect())]);
    let rows: Vec<usize> = (0..2000).filter(|&row| is_missing(row)).collect();
    let truths: Vec<f64> = rows.iter().map(|&row| second[row]).collect();
    // Only the independent part is unknown, and it is an Ornstein–Uhlenbeck bridge.
    let compute_exact_mean = |&row: &usize| {
        let before = row / 40 * 40 + 19;
        let weigh = |step_count: usize| (0.2 * step_count as f64).sinh() / 2.2f64.sinh();
        0.9 * first[row]
            + 0.19f64.sqrt() * (noise[before] * weigh(before + 11 - row) + noise[before + 11] * weigh(row - before))
    };
    let exact_rmse = compute_rmse(rows.iter().map(compute_exact_mean), &truths);
    for kind in [Kind::Linear, Kind::Direct] {
        let cells = impute(&fit_kind(&data, kind), &data, Ahead::Missing);
        let ratio = compute_rmse(cells.iter().map(|cell| cell.mean), &truths) / exact_rmse;
        let coverage = compute_coverage(&cells, &truths);
        println!("{kind:?}: RMSE {ratio:.3} times the exact bridge's, coverage {coverage:.3}");
        assert!(ratio < 1.1, "{kind:?}: {ratio}");
        assert!((0.84..0.96).contains(&coverage), "{kind:?}: {coverage}");
    }
}

#[test]
fn bridges_of_a_running_total_never_fall() {
    let rng = &mut Stream::new(0);
    let totals = accumulate(200, || rng.below(10) as f64);
    let data = create_regular((0..200).map(|row| if row % 10 < 4 { f64::NAN } else { totals[row] }));
    let request =
        Request { samples: 50, ..Request::new(create_times((0..400).map(|row| f64::from(row) / 2.0).collect())) };
    for path in sample_paths(&fit_kind(&data, Kind::Linear), &data, &request).chunks(400) {
        assert!(path.is_sorted(), "{path:?}");
        assert!(path.iter().all(|total| total.fract() == 0.0 && *total >= 0.0), "{path:?}");
        assert!((0..200).all(|row| row % 10 < 4 || path[2 * row] == totals[row]), "{path:?}");
    }
}

/// Of paths at steps of 0.1: the time within 0.4 of the barrier, the number of changes of sign, and the standard
/// deviation halfway.
fn summarise_crossings(paths: &[&[f64]]) -> [f64; 3] {
    let count_near = |path: &&[f64]| path.iter().filter(|x| x.abs() < 0.4).count() as f64;
    let count_changes = |path: &&[f64]| path.array_windows().filter(|[a, b]| a * b < 0.0).count() as f64;
    [
        0.1 * mean(paths.iter().map(count_near)),
        mean(paths.iter().map(count_changes)),
        variance(paths.iter().map(|path| path[path.len() / 2])).sqrt(),
    ]
}

#[test]
fn bridges_of_a_double_well_cross_the_barrier_as_the_true_ones_do() {
    const STEP_COUNT: usize = 80;
    let system = DoubleWell::default();
    let rng = &mut Stream::new(1);
    let paths = simulate(&system, 200, 100, |rng| rng.uniform(0.05, 0.5), &Stream::new(0));
    let records = (0..).zip(paths).map(|(index, path)| Record::new(&format!("{index}"), path.times, path.states));
    let model = fit_kind(&create_observations(records.collect()), Kind::Direct);
    let simulate_path = |_| -> Vec<f64> {
        let mut state = [-1.0];
        let advance = |_| {
            system.advance(&mut state, 0.0, 0.1, rng);
            state[0]
        };
        (0..STEP_COUNT).map(advance).collect()
    };
    let free_paths: Vec<Vec<f64>> = (0..20_000).map(simulate_path).collect();
    // A path that ends in its first well crosses twice or never, so an error in the learned rate counts twice.
    for (end, tolerance) in [(1.0, 0.15), (-1.0, 0.3)] {
        let accepted = free_paths.iter().filter(|path| (path[STEP_COUNT - 1] - end).abs() < 0.1);
        let expected = summarise_crossings(&accepted.map(Vec::as_slice).collect::<Vec<_>>());
        let times: Vec<f64> = (1..=STEP_COUNT).map(|step| 0.1 * step as f64).collect();
        let history = create_observations(vec![Record::new("a", vec![0.0, times[STEP_COUNT - 1]], vec![-1.0, end])]);
        let samples = sample_paths(&model, &history, &Request::new(create_times(times)));
        let actual = summarise_crossings(&samples.chunks(STEP_COUNT).collect::<Vec<_>>());
        println!("to {end}: {actual:.3?} against {expected:.3?}");
        for (actual, expected) in actual.into_iter().zip(expected) {
            assert!((actual / expected - 1.0).abs() < tolerance, "to {end}: {actual} against {expected}");
        }
    }
}
