//! Means, quantiles and scores of samples.

/// The arithmetic mean. It is NaN if `values` is empty.
pub fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (sum, count) = values.into_iter().fold((0.0, 0usize), |(sum, count), value| (sum + value, count + 1));
    sum / count as f64
}

/// The variance of `values` themselves, with no correction for the sample size.
pub fn variance(values: impl IntoIterator<Item = f64> + Clone) -> f64 {
    let center = mean(values.clone());
    mean(values.into_iter().map(|value| (value - center).powi(2)))
}

/// The one of `values`, which must not be empty, that this fraction of them lies below.
pub fn select_quantile(mut values: Vec<f64>, fraction: f64) -> f64 {
    let rank = (fraction * (values.len() - 1) as f64).round() as usize;
    *values.select_nth_unstable_by(rank, f64::total_cmp).1
}

/// The logarithm of the mean of the exponentials of `logs`, of which a NaN counts as −∞.
pub fn log_mean_exp(logs: impl Iterator<Item = f64> + Clone) -> f64 {
    let max = logs.clone().fold(f64::MIN, f64::max);
    max + mean(logs.map(|log| if log.is_nan() { 0.0 } else { (log - max).exp() })).ln()
}

/// The mean and the standard deviation of a few measurements.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Summary {
    /// The mean.
    pub mean: f64,
    /// The sample standard deviation, if `count` is at least 2.
    pub sd: Option<f64>,
    /// The number of measurements.
    pub count: usize,
}

impl Summary {
    /// Summarises `values`, unless it is empty.
    pub fn of(values: &[f64]) -> Option<Self> {
        let count = values.len();
        let mean = mean(values.iter().copied());
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        (count > 0).then(|| Self { mean, sd: (count > 1).then(|| (squares / (count - 1) as f64).sqrt()), count })
    }
}

/// The distribution of the samples of one number.
#[derive(Clone, Debug)]
pub struct EmpiricalDistribution {
    sorted: Vec<f64>,
}

impl EmpiricalDistribution {
    /// `samples` must not be empty.
    pub fn new(samples: impl IntoIterator<Item = impl Into<f64>>) -> Self {
        let mut sorted: Vec<f64> = samples.into_iter().map(Into::into).collect();
        sorted.sort_unstable_by(f64::total_cmp);
        Self { sorted }
    }

    /// The mean.
    pub fn mean(&self) -> f64 {
        // Summing distances from the median keeps the digits of a large level.
        let median = self.sorted[self.sorted.len() / 2];
        median + mean(self.sorted.iter().map(|x| x - median))
    }

    /// The unbiased variance.
    pub fn variance(&self) -> f64 {
        let mean = self.mean();
        self.sorted.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / (self.sorted.len() as f64 - 1.0).max(1.0)
    }

    /// The value that a further sample falls below with this probability: rank p·(n + 1), interpolated.
    pub fn quantile(&self, probability: f64) -> f64 {
        let last = self.sorted.len() - 1;
        let position = (probability * (last + 2) as f64 - 1.0).clamp(0.0, last as f64);
        let below = self.sorted[position as usize];
        below + position.fract() * (self.sorted[position.ceil() as usize] - below)
    }

    /// The unbiased estimate of CRPS = E|X − y| − ½·E|X − X′|.
    pub fn crps(&self, truth: f64) -> f64 {
        let n = self.sorted.len() as f64;
        let term = |(rank, &x): (usize, &f64)| {
            (x - truth).abs() - (x - truth) * (2.0 * rank as f64 + 1.0 - n) / (n - 1.0).max(1.0)
        };
        self.sorted.iter().enumerate().map(term).sum::<f64>() / n
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Stream;

    #[test]
    fn few_samples_give_unbiased_crps_and_coverage() {
        let mut rng = Stream::new(0);
        let sets: Vec<_> = (0..20_000).map(|_| EmpiricalDistribution::new(rng.normals(39))).collect();
        let expected_crps = (2f64.sqrt() - 1.0) / std::f64::consts::PI.sqrt();
        assert!((mean(sets.iter().map(|set| set.crps(0.0))) - expected_crps).abs() < 2e-3);
        let coverage =
            mean(sets.iter().map(|set| f64::from((set.quantile(0.05)..set.quantile(0.95)).contains(&rng.normal()))));
        assert!((coverage - 0.9).abs() < 0.01, "{coverage}");
    }
}
