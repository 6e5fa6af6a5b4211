//! A frozen network whose features the Fréchet distances are taken on.
//!
//! ```text
//! frame       e_t = encoder(o_t)
//! static      tanh(W₂·Σ relu(W₁·e_t + b₁) + b₂), over five frames
//! dynamics    (μ, softplus⁻¹ s) = MLP(five e_t in order)
//! ```

mod patches;
mod srvp;
mod training;

use std::collections::BTreeMap;

use nsf_base::sha256;
use nsf_core::parts::{from_rows, to_vec};
use nsf_datasets::clip::PIXELS;
use nsf_nn::store::{Array, Arrays};
use nsf_nn::{Builder, DType, Dense, Device, Error, Expr, Result, Tensor, Weights, fused, require};

use self::patches::PatchEncoder;
use self::srvp::SrvpEncoder;
pub use self::training::FeatureTraining;

/// Features of a frame, of a window's static content, and of its dynamics.
pub const FEATURES: [usize; 3] = [128, 256, 20];
/// Frames in a window.
pub const WINDOW: usize = 5;
/// The hidden width of our own network.
const OWN_WIDTH: usize = 128;

/// From frames `[frames, 4096]` to their features.
trait Encoder: Send + Sync {
    fn encode(&self, weights: &Tensor, frames: &Tensor) -> Result<Tensor>;
}

/// The two read-outs of a window, under SRVP's names.
struct Heads {
    content: [Dense; 2],
    dynamics: [Dense; 3],
}

fn relu(x: Expr) -> Expr {
    x.max(Expr::full(1, 0.0))
}

impl Heads {
    fn new(builder: &mut Builder, width: usize) -> Self {
        let ([frame, content, dynamics], mut layer) =
            (FEATURES, |(name, from, to)| Dense::new(builder, name, from, to, 1.0));
        Self {
            content: [("w_proj.0", frame, content), ("w_inf.0", content, content)].map(&mut layer),
            dynamics: [
                ("q_y.module.0.0", WINDOW * frame, width),
                ("q_y.module.1.1", width, width),
                ("q_y.module.2.1", width, 2 * dynamics),
            ]
            .map(layer),
        }
    }

    fn content(&self, window: Expr) -> Expr {
        let [first, rest @ ..] = window.chunks::<WINDOW>().map(|e| relu(self.content[0].apply(e)));
        self.content[1].apply(rest.into_iter().fold(first, |sum, part| sum + part)).tanh()
    }

    /// μ and s.
    fn dynamics(&self, window: Expr) -> [Expr; 2] {
        let [first, second, last] = &self.dynamics;
        let [mean, raw] = last.apply(relu(second.apply(relu(first.apply(window))))).chunks();
        [mean, raw.softplus() + 1e-8]
    }
}

/// Our own feature network, or SRVP's.
pub struct FeatureNetwork {
    encoder: Box<dyn Encoder>,
    heads: Heads,
    weights: Weights,
    checksum: String,
}

impl FeatureNetwork {
    fn untrained(srvp: bool) -> Result<Self> {
        let mut builder = Builder::new(0);
        let (encoder, width): (Box<dyn Encoder>, _) = match srvp {
            true => (Box::new(SrvpEncoder::new(&mut builder)?), 256),
            false => (Box::new(PatchEncoder::new(&mut builder, OWN_WIDTH)), OWN_WIDTH),
        };
        Ok(Self {
            encoder,
            heads: Heads::new(&mut builder, width),
            weights: builder.finish()?,
            checksum: String::new(),
        })
    }

    /// Reads the bytes of a safetensors file: one that [`FeatureTraining`] wrote, or SRVP's state for 64 × 64
    /// frames. Every shape is checked, and tensors that are not needed are ignored.
    pub fn read(bytes: &[u8]) -> Result<Self> {
        let file = safetensors::SafeTensors::deserialize(bytes).map_err(|error| {
            Error::Invalid(format!("it is no whole safetensors file ({error}); a PyTorch file must be converted first"))
        })?;
        let network = Self::untrained(file.names().iter().all(|name| !name.starts_with("frame.")))?;
        let mut arrays = Arrays::new();
        for (name, _) in network.weights.names() {
            let Ok(view) = file.tensor(name) else { return Err(Error::Invalid(format!("it has no tensor {name}"))) };
            let values = to_vec(&candle_core::safetensors::Load::load(&view, &Device::Cpu)?.into())?;
            arrays.insert(name.to_owned(), Array { shape: view.shape().to_vec(), values });
        }
        network.weights.set_arrays(&arrays)?;
        Ok(Self { checksum: sha256(bytes), ..network })
    }

    /// The arrays of our own network among `arrays`, as a file in half precision.
    fn write(arrays: &Arrays) -> Result<Vec<u8>> {
        let half = |(name, _): (&str, _)| {
            let Array { shape, values } = &arrays[name];
            Ok((
                name.to_owned(),
                Tensor::from_slice(values, &shape[..], &Device::Cpu)?.to_dtype(DType::F16)?.to_candle()?,
            ))
        };
        let tensors = Self::untrained(false)?.weights.names().map(half).collect::<Result<BTreeMap<_, _>>>()?;
        safetensors::serialize(&tensors, None).map_err(|error| Error::Invalid(error.to_string()))
    }

    /// The SHA-256 of its file. Distances compare only under the same one.
    pub fn checksum(&self) -> &str {
        &self.checksum
    }

    /// e for each frame, end to end.
    pub fn of_frames(&self, frames: &[f32]) -> Result<Vec<f32>> {
        require!(frames.len().is_multiple_of(PIXELS), "frames must be 64 × 64");
        let chunk = |frames: &[f32]| {
            to_vec(&self.encoder.encode(&self.weights.detached(), &from_rows(frames.to_vec(), PIXELS)?)?)
        };
        Ok(frames.chunks(128 * PIXELS).map(chunk).collect::<Result<Vec<_>>>()?.concat())
    }

    /// The static features of each clip, from e at five of its frames.
    pub fn content(&self, window: &[Vec<f32>; WINDOW]) -> Result<Vec<f32>> {
        self.read_out(window, |window| self.heads.content(window))
    }

    /// μ and then s for each clip, from e at five frames in a row.
    pub fn dynamics(&self, window: &[Vec<f32>; WINDOW]) -> Result<Vec<f32>> {
        self.read_out(window, |window| Expr::join(&self.heads.dynamics(window)))
    }

    fn read_out(&self, window: &[Vec<f32>; WINDOW], head: impl FnOnce(Expr) -> Expr) -> Result<Vec<f32>> {
        let frames =
            window.iter().map(|features| from_rows(features.clone(), FEATURES[0])).collect::<Result<Vec<_>>>()?;
        to_vec(&fused::map(&self.weights.detached(), [&Tensor::cat(&frames, 1)?], None, |[window]| head(window))?)
    }
}
