//! The `paper` profile against the parameter counts of the paper's appendix.

#[expect(dead_code, reason = "the other experiments use the rest")]
#[path = "../../synthetic-sde/tests/published/counts.rs"]
mod counts;

use counts::{count_by_prefix, count_masked_parameters, parse_profile};
use nsf_lab::Model;
use nsf_lab::config::Config;
use nsf_video::{AppearanceConfig, VideoModel};
use serde::Deserialize;
use serde::de::IgnoredAny;

const TASKS: [&str; 2] = ["end-to-end", "video"];

#[derive(Deserialize)]
struct Settings {
    model: Option<Model>,
    #[serde(default)]
    appearance: AppearanceConfig,
}

fn count_parameters<const N: usize>(method: &str, prefixes: [&str; N]) -> [usize; N] {
    let config = Config::<IgnoredAny, Settings>::load(nsf_lab::profiles!(), &parse_profile("paper"), &TASKS).unwrap();
    let entry = config.entries.into_iter().find(|entry| entry.method == method && entry.task == TASKS[0]).unwrap();
    let Settings { model, appearance } = entry.settings;
    let model = VideoModel::new(&appearance, 0, |builder, widths| model.unwrap().embed(builder, widths)).unwrap();
    count_by_prefix(model.latent(), prefixes)
}

#[test]
fn latent_nsf_has_the_published_parameters() {
    // Our GRU of 128 has a second bias on each of its two gates, which only adds to the first.
    let redundant_biases = 2 * 128;
    let masked = count_masked_parameters(10, 64);
    assert_eq!(
        count_parameters("latent-nsf-paper", ["frame", "picture", "encoder", "content", "flow", "bridge", "decoder"]),
        [1_223_360, 1_341_570, 110_228 + redundant_biases, 33_088, 33_740 - masked, 37_260 - masked, 0]
    );
}

#[test]
fn the_latent_sde_has_the_published_parameters() {
    let [frame_encoder, inference, rest @ ..] =
        count_parameters("latent-sde", ["frame", "encoder", "picture", "drift", "control", "diffusion", "decoder"]);
    assert_eq!(frame_encoder + inference, 1_269_972);
    assert_eq!(rest, [1_341_569, 44_410, 59_210, 408_010, 0]);
}
