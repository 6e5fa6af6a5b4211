//! ODE2VAE-KL (Yıldız et al. 2019): a second-order ODE with a Bayesian network, and the density of its state.
//!
//! ```text
//! ṡ = v,      v̇ = f_W(v, s),      d(log q)/dt = −tr(∂f/∂v),      q(W) = N(W̄, λI)
//! loss = −Σ log p(oₖ | sₖ) + β·KL(q(W) ‖ N(0, I)) + Σ [log qₖ − log N(zₖ; 0, I)] + γ·Σ [log qₖ − log q_enc(zₖ)]
//! ```

use nsf_core::parts::{Decoder, TransformedDistribution, check_layers, from_rows};
use nsf_core::{Dataset, DecoderConfig, Forecaster, Query, Series, WindowsConfig, is_default};
use nsf_nn::{
    Activation, Builder, Dense, Expr, LossTerm, Mlp, MlpShape, Result, Step, Stream, Tensor, Weights, fused, require,
};
use serde::{Deserialize, Serialize};

use crate::components::encoder::{Encoder, EncoderConfig, Order};
use crate::components::integrator::{Integrator, Interval, count, runge_kutta};
use crate::components::shared::{
    LengthCurriculum, described, normal, sample_handover_row, select_context, with_changed,
};

/// λ before training.
const FIRST_VARIANCE: f64 = 1e-4;

/// The settings of an [`Ode2Vae`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Ode2VaeConfig {
    /// Numbers in the position s, and as many in the velocity v.
    pub positions: usize,
    /// Hidden widths of f.
    pub drift: Vec<usize>,
    /// The longest RK4 step.
    pub step: f64,
    /// The velocity's encoder. The position's is a network of the same width on one frame.
    pub encoder: EncoderConfig,
    /// If given, a recurrent encoder reads up to this many rows forwards, and the dynamics start at the last of them.
    #[serde(skip_serializing_if = "is_default")]
    pub context: Option<usize>,
    /// The observation model, which reads s.
    pub decoder: DecoderConfig,
    /// β
    pub beta: f64,
    /// γ
    pub gamma: f64,
    /// How training draws its examples.
    pub windows: WindowsConfig,
    /// How they lengthen.
    pub growth: LengthCurriculum,
}

impl Default for Ode2VaeConfig {
    fn default() -> Self {
        Self {
            positions: 3,
            drift: vec![30; 2],
            step: 0.1,
            encoder: EncoderConfig::frames(3),
            context: None,
            decoder: DecoderConfig::default(),
            beta: 3.0 / 2163.0,
            gamma: 1.0,
            windows: WindowsConfig::default(),
            growth: LengthCurriculum::default(),
        }
    }
}

/// A latent position and velocity under a Bayesian force field.
#[derive(Debug)]
pub struct Ode2Vae {
    observed: usize,
    config: Ode2VaeConfig,
    force: Mlp,
    /// For the velocity, then the position.
    encoders: [(Encoder, Dense); 2],
    decoder: Decoder,
    weights: Weights,
}

/// The rate of `[v, s, log q]`.
fn rate(force: impl Fn(Expr) -> Expr, state: Expr) -> Expr {
    let (d, z) = (state.width() / 2, state.slice(0..state.width() - 1));
    let f = force(z);
    let trace = (0..d).map(|k| f.tangent(&[(z, Expr::unit(2 * d, k))]).at(k)).collect::<Vec<_>>();
    Expr::join(&[f, z.slice(0..d), -Expr::join(&trace).sum()])
}

impl Ode2Vae {
    /// An untrained model of `observed` variables.
    pub fn new(observed: usize, config: &Ode2VaeConfig, seed: u64) -> Result<Self> {
        config.windows.check()?;
        count(1.0, config.step)?;
        check_layers("drift", &config.drift)?;
        config.encoder.check_context(config.context)?;
        let (mut builder, d, velocity) = (Builder::new(seed), config.positions, &config.encoder);
        require!((1..=32).contains(&d), "positions is {d}, but must be from 1 to 32");
        builder.vector("log_variance", &[FIRST_VARIANCE.ln()]);
        let position = EncoderConfig { width: velocity.width, jitter: velocity.jitter, ..EncoderConfig::frames(1) };
        let mut encoder = |name: &str, config: &EncoderConfig| -> Result<_> {
            Ok((
                Encoder::new(&mut builder, name, observed, config)?,
                Dense::new(&mut builder, &format!("{name}.head"), config.width, 2 * d, 0.5),
            ))
        };
        Ok(Self {
            observed,
            config: config.clone(),
            encoders: [encoder("velocity", velocity)?, encoder("position", &position)?],
            force: Mlp::new(
                &mut builder,
                "force",
                MlpShape { inputs: 2 * d, hidden: &config.drift, outputs: d },
                Activation::Tanh,
                0.1,
            ),
            decoder: Decoder::new(&mut builder, d, observed, &config.decoder)?,
            weights: builder.finish()?,
        })
    }

    /// The weights with one draw of W in them, and KL(q(W) ‖ N(0, I)).
    fn draw_force(&self, weights: &Tensor, rng: &mut Stream) -> Result<(Tensor, Tensor)> {
        let (log_variance, range) = (weights.narrow(0, 0, 1)?, self.weights.range("force"));
        let noise = from_rows(rng.normals(range.len()), 1)?.squeeze(1)?.to_dtype(weights.dtype())?;
        let drawn = with_changed(&self.weights, weights, "force", |mean| {
            Ok((mean + noise.broadcast_mul(&(&log_variance * 0.5)?.exp()?)?)?)
        })?;
        let each = ((log_variance.exp()? - &log_variance)? - 1.0)?;
        Ok((drawn, (weights.narrow(0, range.start, range.len())?.sqr()?.broadcast_add(&each)?.sum_all()? * 0.5)?))
    }

    /// q_enc, from the two encoders' features.
    fn encoded(&self, features: [Expr; 2]) -> TransformedDistribution<'static> {
        let [[v, v_sd], [s, s_sd]] = [0, 1].map(|part| self.encoders[part].1.apply(features[part]).chunks());
        normal(Expr::join(&[v, s, v_sd, s_sd]))
    }

    /// Forecasts need no density, so their states leave it out.
    fn integrator<'a>(
        &self,
        weights: &'a Tensor,
        with_density: bool,
    ) -> Integrator<'a, impl Fn(Expr, Interval) -> Expr> {
        let force = |z| self.force.apply(z);
        let field = move |z: Expr| {
            if with_density { rate(force, z) } else { Expr::join(&[force(z), z.slice(0..z.width() / 2)]) }
        };
        Integrator { weights, longest: self.config.step, step: move |z, over| runge_kutta(field, z, over) }
    }
}

impl Forecaster for Ode2Vae {
    described!("ode2vae");

    fn compute_loss_terms(
        &self,
        weights: &Tensor,
        data: &Dataset,
        step: Step,
        rng: &mut Stream,
    ) -> Result<Vec<LossTerm>> {
        let (config, d) = (&self.config, self.config.positions);
        let read = self.encoders[0].0.read(
            weights,
            &config.growth.draw(&config.windows, data, step, rng),
            Order::for_context(config.context),
            Some(rng),
        )?;
        let row = config.context.map_or(0, |context| sample_handover_row(&read.windows, context, rng));
        let windows: Vec<_> = read.windows.iter().map(|window| window.skip_rows(row)).collect();
        let positions = self.encoders[1].0.read(weights, &windows, Order::Later, Some(rng))?;
        let batch = &positions.batch;
        let v = &read.features.narrow(1, row, batch.steps)?;
        let s = &positions.features;
        let standard = |z: Expr| normal(Expr::full(4 * d, 0.0)).log_prob(z);
        let first = fused::map(weights, [&v.get_on_dim(1, 0)?, &s.get_on_dim(1, 0)?], Some(rng), |features| {
            // As in the authors' code, log q starts at the density of the noise.
            let noise = Expr::noise(2 * d);
            Expr::join(&[self.encoded(features).transform(noise).value, standard(noise)])
        })?;
        let (drawn, kl) = self.draw_force(weights, rng)?;
        let path = self.integrator(&drawn, true).follow(&first, &batch.contexts, rng)?;
        let rows = fused::sum(weights, [&path, v, s, &batch.values, &batch.mask], None, |[state, v, s, o, seen]| {
            let [z, log_q] = state.split([2 * d, 1]);
            let penalties = log_q - standard(z) + (log_q - self.encoded([v, s]).log_prob(z)) * config.gamma;
            self.decoder.loss(z.slice(d..2 * d), o, seen) + Expr::full(1, 0.0).less(seen.sum()) * penalties
        })?;
        Ok(vec![
            LossTerm::new("reconstruction_and_state_kl", (rows / (batch.windows * batch.steps) as f64)?),
            LossTerm::new("weight_kl", (kl * (config.beta / batch.steps as f64))?),
        ])
    }

    fn forecast(&self, history: &Series, query: &Query, rng: &mut Stream) -> Result<Tensor> {
        let (weights, d) = (&self.weights.detached(), self.config.positions);
        let config = &self.config;
        let window =
            select_context(history, query, config.context.unwrap_or(config.encoder.frames), config.windows.stride)?;
        let row = config.context.map_or(0, |_| window.len - 1);
        let [v, s] = self.encoders.each_ref().map(|(encoder, _)| -> Result<Tensor> {
            Ok(encoder
                .read(weights, &[window], Order::for_context(config.context), None)?
                .features
                .get_on_dim(1, row)?)
        });
        let features = [&v?, &s?];
        // Each draw has its own force field.
        let path = |_| {
            let first = fused::map(weights, features, Some(rng), |features| self.encoded(features).sample().value)?;
            self.integrator(&self.draw_force(weights, rng)?.0, false).visit(
                &first,
                window.time_point(row).time,
                query.times,
                rng,
            )
        };
        let paths = Tensor::cat(&(0..query.samples).map(path).collect::<Result<Vec<_>>>()?, 0)?;
        fused::map(weights, [&paths], Some(rng), |[z]| self.decoder.emit(z.slice(d..2 * d), query.observation_noise))
    }

    fn flops(&self, gap: f64) -> Result<usize> {
        self.integrator(self.weights.tracked(), false).flops(2 * self.config.positions, gap)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::components::shared::{evaluate, lasting};

    #[test]
    fn friction_raises_the_log_density_at_its_rate_in_each_coordinate() {
        let force = |z: Expr| z.slice(0..3) * -0.4 - z.slice(3..6) * 2.0;
        let state = evaluate(|| {
            (0..10).fold(Expr::constant(&[1.0, 0.0, 2.0, -1.0, 0.5, 0.0, 0.0]), |z, _| {
                runge_kutta(|z| rate(force, z), z, lasting(0.1))
            })
        });
        assert!((state[6] - 3.0 * 0.4).abs() < 1e-5, "{state:?}");
    }
}
