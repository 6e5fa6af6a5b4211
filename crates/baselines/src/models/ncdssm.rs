//! NCDSSM (Ansari et al. 2023): each row is encoded on its own, and a Kalman filter integrates the state out.
//!
//! ```text
//! dz = f(z) dt + √Q dW,      aₖ = zₖ[..auxiliary] + N(0, R),      oₖ ~ N(decoder(aₖ), σ²)
//! loss = −Σₖ [log p(oₖ | aₖ) + log p(aₖ | a_<ₖ) − log q(aₖ | oₖ)]
//! ```

use nalgebra::DMatrix;
use nsf_core::parts::{Decoder, GaussianState, Window, check_layers, jacobian, product, to_vec, zeros};
use nsf_core::{Dataset, DecoderConfig, Forecaster, Query, Series, WindowsConfig};
use nsf_nn::{
    Activation, Builder, Dense, Expr, LossTerm, Mlp, MlpShape, Parameter, Result, Step, Stream, Tensor, Weights, fused,
    require,
};
use serde::{Deserialize, Serialize};

use crate::components::encoder::{Encoder, EncoderConfig, Order, Read};
use crate::components::integrator::{Integrator, Interval, count, count_in, runge_kutta};
use crate::components::moments::moment_step;
use crate::components::shared::{described, moments, select_context, with_changed};

/// The floor on the variances of z₀, Q, R and q(a | o).
const MIN_VARIANCE: f64 = 1e-4;

/// The form of f.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Dynamics {
    /// NCDSSM-NL: a network whose matrices are divided by their largest singular values.
    Nonlinear,
    /// NCDSSM-LL: f = Σⱼ αⱼ(z)·Fⱼ·z, with α a softmax. The covariance moves by that matrix, not by the Jacobian.
    LocallyLinear,
}

/// The settings of an [`Ncdssm`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NcdssmConfig {
    /// Numbers in z.
    pub latent: usize,
    /// Numbers in a.
    pub auxiliary: usize,
    /// The form of f.
    pub dynamics: Dynamics,
    /// The hidden width of f, or of α.
    pub width: usize,
    /// Matrices of the locally linear form.
    pub matrices: usize,
    /// The longest step of the moments.
    pub step: f64,
    /// The encoder of one frame.
    pub encoder: EncoderConfig,
    /// The observation model.
    pub decoder: DecoderConfig,
    /// The fraction of training for which the state-space model stays as it is.
    pub frozen: f64,
    /// How training draws its examples.
    pub windows: WindowsConfig,
}

impl Default for NcdssmConfig {
    fn default() -> Self {
        let encoder = EncoderConfig { width: 64, ..EncoderConfig::frames(1) };
        Self {
            latent: 10,
            auxiliary: 6,
            dynamics: Dynamics::Nonlinear,
            width: 30,
            matrices: 5,
            step: 0.05,
            encoder,
            decoder: DecoderConfig::default(),
            frozen: 0.04,
            windows: WindowsConfig::default(),
        }
    }
}

/// A neural continuous-discrete state-space model.
#[derive(Debug)]
pub struct Ncdssm {
    observed: usize,
    config: NcdssmConfig,
    /// f, or α before its softmax.
    net: Mlp,
    /// From α to the columns of the mixed matrix.
    matrices: Option<Dense>,
    first_mean: Parameter,
    /// The logarithms of Σ₀, Q and R.
    log_variances: Parameter,
    encoder: Encoder,
    head: Dense,
    decoder: Decoder,
    weights: Weights,
}

impl Ncdssm {
    /// An untrained model of `observed` variables.
    pub fn new(observed: usize, config: &NcdssmConfig, seed: u64) -> Result<Self> {
        config.windows.check()?;
        count(1.0, config.step)?;
        let NcdssmConfig { latent, auxiliary, width, matrices, .. } = *config;
        check_layers("width and matrices", &[width, matrices])?;
        require!(
            0 < auxiliary && auxiliary <= latent && latent <= 32,
            "auxiliary must be from 1 to latent, and latent at most 32"
        );
        let (mut builder, linear) = (Builder::new(seed), config.dynamics == Dynamics::LocallyLinear);
        // Each matrix starts with a norm near 1.
        let gain = (matrices as f64).sqrt() / latent as f64;
        Ok(Self {
            observed,
            config: config.clone(),
            net: Mlp::new(
                &mut builder,
                "drift",
                MlpShape { inputs: latent, hidden: &[width], outputs: if linear { matrices } else { latent } },
                Activation::Softplus,
                1.0,
            ),
            matrices: linear.then(|| Dense::new(&mut builder, "matrices", matrices, latent * latent, gain)),
            first_mean: builder.vector("first_mean", &vec![0.0; latent]),
            log_variances: builder.vector("log_variances", &vec![0.0; 2 * latent + auxiliary]),
            decoder: Decoder::new(&mut builder, auxiliary, observed, &config.decoder)?,
            encoder: Encoder::new(&mut builder, "encoder", observed, &config.encoder)?,
            head: Dense::new(&mut builder, "encoder.head", config.encoder.width, 2 * auxiliary, 1.0),
            weights: builder.finish()?,
        })
    }

    /// The weights with f's matrices normalised. With its singular vectors held, σ = uᵀWv has the right gradient.
    fn normalised(&self, weights: &Tensor) -> Result<Tensor> {
        let layers = [("drift.0.weight", self.config.latent), ("drift.1.weight", self.config.width)];
        layers.into_iter().filter(|_| self.matrices.is_none()).try_fold(weights.clone(), |weights, (name, inputs)| {
            with_changed(&self.weights, &weights, name, |matrix| {
                let transposed = DMatrix::from_vec(inputs, matrix.elem_count() / inputs, to_vec(matrix)?)
                    .cast::<f64>()
                    .svd(true, true);
                let (v, u) = transposed.u.zip(transposed.v_t).expect("both were asked for");
                let outer =
                    Tensor::new((v.column(0) * u.row(0)).as_slice(), matrix.device())?.to_dtype(matrix.dtype())?;
                Ok(matrix.broadcast_div(&(matrix * outer)?.sum_all()?)?)
            })
        })
    }

    /// Σ₀, Q and R
    fn variances(&self) -> [Expr; 3] {
        (self.log_variances.value().exp() + MIN_VARIANCE).split([
            self.config.latent,
            self.config.latent,
            self.config.auxiliary,
        ])
    }

    /// f(z), and for the locally linear form the columns of its matrix.
    fn drift(&self, z: Expr) -> (Expr, Option<Vec<Expr>>) {
        let Some(matrices) = &self.matrices else { return (self.net.apply(z), None) };
        let shares = self.net.apply(z).bounded(20.0).exp();
        let mixed = matrices.apply(shares / shares.sum());
        let columns: Vec<Expr> = (0..z.width()).map(|k| mixed.slice(k * z.width()..(k + 1) * z.width())).collect();
        (product(&columns, z), Some(columns))
    }

    /// Rows with a draw of a for each, and its log q.
    fn encode<'a>(
        &self,
        weights: &Tensor,
        windows: &[Window<'a>],
        draws: usize,
        training: bool,
        rng: &mut Stream,
    ) -> Result<(Read<'a>, Tensor)> {
        let read = self.encoder.read(weights, windows, Order::Earlier, training.then_some(rng))?;
        let drawn = fused::map(weights, [&read.features, &zeros(draws, 0)?.unsqueeze(1)?], Some(rng), |[c, _]| {
            let [mean, sd] = moments(self.head.apply(c));
            let sd = sd + MIN_VARIANCE.sqrt();
            Expr::join(&[mean + sd * Expr::noise(sd.width()), -sd.log().sum()])
        })?;
        Ok((read, drawn))
    }

    /// The filter's mean after each row, then log p(aₖ | a_<ₖ).
    fn filter(&self, weights: &Tensor, read: &Read, drawn: &Tensor) -> Result<Tensor> {
        let (dim, count) = (self.config.latent, count_in(&read.batch.contexts, self.config.step)?);
        let start = fused::map(weights, [&zeros(drawn.dim(0)?, 0)?], None, |_| {
            GaussianState::independent(self.first_mean.value(), self.variances()[0]).pack()
        })?;
        fused::scan(
            weights,
            &start,
            [drawn, &read.batch.mask, &read.batch.contexts],
            None,
            |state, [drawn, seen, hop]| {
                let ([_, q, r], a) = (self.variances(), drawn.slice(0..self.config.auxiliary));
                let mut belief = Interval::parts(hop, count).fold(GaussianState::unpack(state, dim), |belief, over| {
                    let (m, (f, matrix)) = (belief.mean(), self.drift(belief.mean()));
                    let drift = |z: Expr| if z.is(m) { f } else { self.drift(z).0 };
                    moment_step(belief, drift, (&matrix.unwrap_or_else(|| jacobian(f, m)), q), over)
                });
                let log_p = belief.update(a, Expr::full(a.width(), 0.0).less(seen.sum()), r);
                (belief.pack(), Expr::join(&[belief.mean(), log_p]))
            },
        )
    }

    fn integrator<'a>(&self, weights: &'a Tensor) -> Integrator<'a, impl Fn(Expr, Interval) -> Expr> {
        Integrator { weights, longest: self.config.step, step: |z, over| runge_kutta(|z| self.drift(z).0, z, over) }
    }
}

impl Forecaster for Ncdssm {
    described!("ncdssm");

    fn compute_loss_terms(
        &self,
        weights: &Tensor,
        data: &Dataset,
        step: Step,
        rng: &mut Stream,
    ) -> Result<Vec<LossTerm>> {
        let windows = self.config.windows.sample(data, rng);
        let (read, drawn) = self.encode(weights, &windows, windows.len(), true, rng)?;
        let dynamics =
            self.normalised(&if step.ramp(self.config.frozen) < 1.0 { weights.detach() } else { weights.clone() })?;
        let (filtered, batch) = (self.filter(&dynamics, &read, &drawn)?, &read.batch);
        let count = (batch.windows * batch.steps) as f64;
        let reconstruction = fused::sum(weights, [&drawn, &batch.values, &batch.mask], None, |[drawn, o, mask]| {
            self.decoder.loss(drawn.slice(0..self.config.auxiliary), o, mask) / count
        })?;
        let kl = fused::sum(weights, [&drawn, &filtered, &batch.mask], None, |[drawn, filtered, mask]| {
            let log_q = Expr::full(1, 0.0).less(mask.sum()) * drawn.at(self.config.auxiliary);
            (log_q - filtered.at(self.config.latent)) / count
        })?;
        Ok(vec![LossTerm::new("reconstruction", reconstruction), LossTerm::new("auxiliary_kl", kl)])
    }

    /// As in the authors' recipe, only the mean moves on from the context; a and o are drawn at each time.
    fn forecast(&self, history: &Series, query: &Query, rng: &mut Stream) -> Result<Tensor> {
        let (weights, WindowsConfig { rows, stride, .. }) =
            (&self.normalised(&self.weights.detached())?, &self.config.windows);
        let (read, drawn) =
            self.encode(weights, &[select_context(history, query, *rows, *stride)?], query.samples, false, rng)?;
        let means = self.filter(weights, &read, &drawn)?.get_on_dim(1, read.batch.steps - 1)?.narrow(
            1,
            0,
            self.config.latent,
        )?;
        let path = self.integrator(weights).visit(&means, read.span()[1], query.times, rng)?;
        fused::map(weights, [&path], Some(rng), |[z]| {
            let sd = self.variances()[2].sqrt();
            self.decoder.emit(z.slice(0..sd.width()) + sd * Expr::noise(sd.width()), query.observation_noise)
        })
    }

    fn flops(&self, gap: f64) -> Result<usize> {
        self.integrator(self.weights.tracked()).flops(self.config.latent, gap)
    }
}
