//! The built-in settings against the parameter counts of the paper's appendix.

mod counts;

use counts::{assert_only_budget_differs, count_masked_parameters, count_parameters};
use synthetic_sde::settings::TASKS;

fn count_on_lorenz<const N: usize>(profile: &str, method: &str, prefixes: [&str; N]) -> [usize; N] {
    count_parameters(profile, &TASKS, "lorenz", method, 3, prefixes)
}

#[test]
fn the_flow_and_the_bridge_have_the_published_parameters_in_both_profiles() {
    for profile in ["cpu", "paper"] {
        let counts = count_on_lorenz(profile, "nsf-paper", ["flow", "bridge"]);
        assert_eq!(counts.map(|count| count + count_masked_parameters(3, 64)), [25_130, 26_410]);
    }
    assert_only_budget_differs("nsf-paper", "lorenz");
    assert_only_budget_differs("nsf-paper", "lorenz-segments");
}

#[test]
fn the_latent_sde_and_sde_matching_have_the_published_parameters() {
    let [encoder, initial, posterior] =
        count_on_lorenz("paper", "latent-sde", ["encoder", "encoder.first", "posterior"]);
    assert_eq!([encoder - initial, initial, posterior], [59_328, 520, 25_860]);
    for method in ["latent-sde", "sde-matching"] {
        assert_eq!(count_on_lorenz("paper", method, ["drift", "diffusion", "decoder"]), [17_668, 1540, 15]);
    }
}

#[test]
fn the_stable_sdes_have_the_published_parameters_and_two_more_biases() {
    for method in ["neural-lsde", "neural-gsde", "neural-lnsde"] {
        let counts = count_on_lorenz("paper", method, ["encoder", "embedding", "drift", "diffusion", "decoder"]);
        assert_eq!(counts, [256 + 64, 4160, 12_480, 12_480, 192 + 3], "{method}");
    }
}
