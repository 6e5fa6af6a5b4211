//! The built-in settings against the parameter counts of the paper's appendix.

#[path = "../../synthetic-sde/tests/published/counts.rs"]
mod counts;

use counts::{assert_only_budget_differs, count_masked_parameters, count_parameters};

const TASKS: [&str; 2] = ["setup1", "setup2"];
const PARTS: [&str; 4] = ["flow", "bridge", "decoder", "encoder"];

#[test]
fn latent_nsf_has_the_published_parameters_in_both_profiles() {
    // Our GRU of 32 has a second bias on each of its two gates, which only adds to the first.
    let redundant_biases = 2 * 32;
    let cases = [
        ("setup1", [8454 - count_masked_parameters(6, 30), 9504 - count_masked_parameters(6, 30), 2690, 5832]),
        (
            "setup2",
            [
                28_820 - count_masked_parameters(6, 64),
                10_452 - count_masked_parameters(6, 32),
                4240,
                10_604 + redundant_biases,
            ],
        ),
    ];
    for (task, expected) in cases {
        for profile in ["cpu", "paper"] {
            assert_eq!(
                count_parameters(profile, &TASKS, task, "latent-nsf-paper", 50, PARTS),
                expected,
                "{profile} {task}"
            );
        }
        assert_only_budget_differs("latent-nsf-paper", task);
    }
}

/// The appendix gives these two by their layers, which we add up here.
#[test]
fn the_sde_baselines_have_the_published_layers() {
    let count_layers = |widths: &[usize]| widths.windows(2).map(|pair| (pair[0] + 1) * pair[1]).sum::<usize>();
    let count_gru = |width: usize| 3 * width * (50 + width + 2);
    let count = |task, method| {
        count_parameters("paper", &TASKS, task, method, 50, ["drift", "diffusion", "decoder", "encoder"])
    };
    let expected = [count_layers(&[7, 30, 6]), 6 * count_layers(&[2, 30, 1]), 4240, count_layers(&[150, 30, 30, 15])];
    assert_eq!(count("setup1", "latent-sde"), expected);
    let encoder = count_gru(30) + count_layers(&[30, 64, 30]) + count_layers(&[30, 23]);
    let expected =
        [count_layers(&[10, 30, 10]), 10 * count_layers(&[1, 30, 1]), count_layers(&[10, 30, 30, 100]), encoder];
    assert_eq!(count("setup2", "latent-sde"), expected);
    for (task, latent, width) in [("setup1", 6, 100), ("setup2", 10, 1000)] {
        let decoder = count_layers(&[latent, 30, 30, 50]);
        let expected =
            [count_layers(&[latent, 30, latent]), latent * count_layers(&[1, 30, 1]), decoder, count_gru(width)];
        assert_eq!(count(task, "sde-matching"), expected);
    }
}
