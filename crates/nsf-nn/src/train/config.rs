//! The settings of training, and the learning rate that they give each step.

use serde::{Deserialize, Serialize};

use crate::{Result, require};

/// How the learning rate falls after the warm-up.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Schedule {
    /// It stays.
    Constant,
    /// Along half a cosine, to `final_rate` times the peak.
    Cosine,
    /// By the same factor each step, to `final_rate` times the peak.
    Exponential,
}

/// Settings of the optimiser and the training loop.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TrainConfig {
    /// Updates of the weights.
    pub steps: usize,
    /// Adam's peak learning rate.
    pub learning_rate: f64,
    /// Steps over which the rate rises to its peak.
    pub warmup: usize,
    /// How it falls from there.
    pub schedule: Schedule,
    /// The last step's rate, as a fraction of the peak.
    pub final_rate: f64,
    /// The largest norm of a gradient.
    pub clip: f64,
    /// Decoupled weight decay, per unit of learning rate.
    pub weight_decay: f64,
    /// The result is a running average of the weights over about this many steps. 1 keeps the last.
    pub average_over: usize,
    /// Steps between validations; 0 for none. With validation, the best weights are the result.
    pub validate_every: usize,
    /// Stop after this many validations in a row without a new best; 0 never stops early.
    pub patience: usize,
}

impl Default for TrainConfig {
    fn default() -> Self {
        Self {
            steps: 5000,
            learning_rate: 3e-3,
            warmup: 100,
            schedule: Schedule::Cosine,
            final_rate: 0.01,
            clip: 1.0,
            weight_decay: 0.0,
            average_over: 1,
            validate_every: 0,
            patience: 0,
        }
    }
}

impl TrainConfig {
    /// Says which setting is out of range, if any is.
    pub fn check(&self) -> Result<()> {
        for (name, value) in
            [("learning_rate", self.learning_rate), ("final_rate", self.final_rate), ("clip", self.clip)]
        {
            require!(value > 0.0 && value.is_finite(), "{name} is {value}, but must be a positive number");
        }
        require!(self.weight_decay >= 0.0, "weight_decay is {}, but must be at least 0", self.weight_decay);
        require!(self.steps > 0 && self.average_over > 0, "steps and average_over must be at least 1");
        Ok(())
    }

    /// The learning rate of a step, counted from 0.
    pub fn rate(&self, step: usize) -> f64 {
        let rise = ((step + 1) as f64 / (self.warmup + 1) as f64).min(1.0);
        let done = step.saturating_sub(self.warmup) as f64 / self.steps.saturating_sub(self.warmup + 1).max(1) as f64;
        let fall = match self.schedule {
            Schedule::Constant => 1.0,
            Schedule::Cosine => {
                self.final_rate + (1.0 - self.final_rate) * (1.0 + (std::f64::consts::PI * done).cos()) / 2.0
            }
            Schedule::Exponential => self.final_rate.powf(done),
        };
        self.learning_rate * rise * fall
    }
}
