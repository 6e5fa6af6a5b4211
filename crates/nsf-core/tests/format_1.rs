//! Files of format 1, written by release 0.1.0, with the moments of the forecasts that it gave.
//! The files in `format-1/` must never be rewritten.

use std::path::{Path, PathBuf};
use std::time::Duration;

use nsf_core::*;

#[path = "format-1/check.rs"]
mod check;

fn get_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1").join(name)
}

#[test]
fn each_model_forecasts_as_before() -> Result<()> {
    let directory = get_path("");
    check::assert_forecast(&Nsf::load(get_path("nsf.safetensors"))?, &directory, "nsf");
    check::assert_forecast(&Nsf::load(get_path("nsf-paper.safetensors"))?, &directory, "nsf-paper");
    check::assert_forecast(&LatentNsf::load(get_path("latent-nsf.safetensors"))?, &directory, "latent-nsf");
    check::assert_forecast(&FilteredNsf::load(get_path("filtered-nsf.safetensors"))?, &directory, "filtered-nsf");
    Ok(())
}

#[test]
fn a_checkpoint_resumes_to_the_same_weights() -> Result<()> {
    let expected = Nsf::load(get_path("step-30.safetensors"))?;
    let (dim, config) = serde_json::from_value(expected.describe().1).unwrap();
    // Other initial weights, which only the checkpoint can replace.
    let model = Nsf::new(dim, &config, 1)?;
    let training = TrainConfig { steps: 30, warmup: 0, average_over: 4, ..TrainConfig::default() };
    let checkpoints =
        Checkpoints { path: get_path("step-20.checkpoint"), label: "fixture".into(), every: Duration::MAX };
    fit(
        &model,
        &Dataset::new(vec![check::build_history()])?,
        Trainer::new(&training, 0).with_checkpoints(checkpoints),
        None,
    )?;
    for (actual, expected) in model.weights().values()?.into_iter().zip(expected.weights().values()?) {
        assert!((actual - expected).abs() < 1e-4, "{actual} against {expected}");
    }
    Ok(())
}
