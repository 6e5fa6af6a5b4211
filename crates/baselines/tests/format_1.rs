//! Files of format 1, written by release 0.1.0, with the moments of the forecasts that it gave.
//! The files in `format-1/` must never be rewritten.

use std::path::Path;

use baselines::*;
use nsf_core::{Forecaster, Result};
use nsf_nn::store;
use serde::de::DeserializeOwned;

#[path = "../../nsf-core/tests/format-1/check.rs"]
mod check;

fn assert_opens<C: DeserializeOwned, M: Forecaster>(name: &str, kind: &str, new: fn(usize, &C, u64) -> Result<M>) {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1");
    let path = directory.join(name).with_extension("safetensors");
    let ((observed, config), _) = store::load(&path, kind).unwrap();
    let model = new(observed, &config, 1).unwrap();
    model.load_weights(&path).unwrap();
    check::assert_forecast(&model, &directory, name);
}

#[test]
fn each_model_forecasts_as_before() {
    assert_opens("approx-sde", "approx-sde", ApproxSde::new);
    assert_opens("arcta", "arcta", Arcta::new);
    assert_opens("latent-ode", "latent-ode", LatentOde::new);
    assert_opens("latent-sde", "latent-sde", LatentSde::new);
    assert_opens("ncdssm", "ncdssm", Ncdssm::new);
    assert_opens("npode", "npode", NpOde::new);
    assert_opens("ode2vae", "ode2vae", Ode2Vae::new);
    assert_opens("sde-matching", "sde-matching", SdeMatching::new);
    assert_opens("stable-sde", "latent-sde", LatentSde::new);
}
