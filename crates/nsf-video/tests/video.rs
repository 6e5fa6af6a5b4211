//! The search, the tracker, the learned networks and the feature network, on drawn digits.

mod common;

use std::collections::BTreeMap;

use nsf_core::SamplingMode;
use nsf_core::parts::to_vec;
use nsf_datasets::clip::{Clip, PIXELS, corners, draw};
use nsf_nn::{Device, Step, Stream, Tensor, TrainConfig, Trainer, gradcheck};
use nsf_video::{Appearance, FeatureNetwork, FeatureTraining, Locator, Track, VideoTraining};

use crate::common::{clips, compute_loss, digits, model};

#[test]
fn located_sprites_draw_the_frame_again_however_they_overlap() {
    for clip in clips(20, 25) {
        let (locator, frames) = (Locator::new(&clip.sprites), clip.frames());
        let again = draw(&clip.sprites, frames.chunks(PIXELS).map(|frame| locator.locate(frame)));
        assert!(again.iter().zip(&frames).all(|(a, b)| (a - b).abs() < 1e-6));
    }
}

#[test]
fn the_tracker_finds_the_true_paths_from_the_pixels_alone() {
    let clips: Vec<Clip> = clips(30, 25).into_iter().filter(|clip| clip.classes[0] != clip.classes[1]).collect();
    let followed = |clip: &&Clip| {
        let track = Track::fit(&clip.frames());
        // The resizing repeats every 8 pixels, so a sprite whose ink is far off its centre can be out by that much.
        let follows = |found: usize, digit: usize| {
            let offset =
                |at: usize| [0, 1].map(|axis| track.corners[at][found][axis] - corners(&clip.path[at])[digit][axis]);
            offset(0).map(|offset| offset % 8) == [0, 0] && (1..25).all(|at| offset(at) == offset(0))
        };
        follows(0, 0) && follows(1, 1) || follows(0, 1) && follows(1, 0)
    };
    let count = clips.iter().filter(followed).count();
    // Seven-segment digits share whole strokes, so they are much harder to tell apart than written ones.
    assert!(4 * count >= 3 * clips.len(), "{count} of {}", clips.len());
}

#[test]
fn the_convolutional_networks_have_the_right_gradients() {
    // With one channel in a group, its normalising would leave the bias no gradient.
    let model = model(Appearance::Convolutional, 16, false);
    let clips = clips(1, 2);
    gradcheck::perturb_weights(model.latent().weights(), 0.01, &mut Stream::new(1)).unwrap();
    gradcheck::check_gradients(model.latent().weights(), |weights| compute_loss(&model, weights, &clips)).unwrap();
}

#[test]
fn the_sprite_encoder_learns_from_pixels_what_it_cannot_do_untrained() {
    let model = model(Appearance::Sprites, 16, true);
    let weights = model.latent().weights();
    let held_out = clips(8, 10).iter().map(Clip::frames).collect::<Vec<_>>().concat();
    let measure_error = || {
        let terms = model.compute_loss_terms(&weights.detached(), &held_out, 8, Step::LAST, &mut Stream::new(0));
        to_vec(&terms.unwrap().iter().find(|term| term.name == "sprite_pixels").unwrap().value).unwrap()[0]
    };
    let initial_weights = weights.values().unwrap();
    let initial_error = measure_error();
    let config = TrainConfig { steps: 400, warmup: 10, ..TrainConfig::default() };
    Trainer::new(&config, 0).run(&VideoTraining { model: &model, digits: &digits(), frame_count: 10 }).unwrap();
    let error = measure_error();
    assert!(error < 0.3 * initial_error, "{error} against {initial_error}");
    let values = weights.values().unwrap();
    for (name, range) in weights.names() {
        assert_ne!(values[range.clone()], initial_weights[range], "{name} was not trained");
    }
}

#[test]
fn the_published_sizes_give_a_gradient_and_a_forecast() {
    let model = model(Appearance::Convolutional, 64, true);
    let clips = clips(1, 2);
    let rng = &mut Stream::new(0);
    let weights = model.latent().weights();
    let gradients = compute_loss(&model, weights.tracked(), &clips).unwrap().backward().unwrap();
    assert!(to_vec(gradients.get(weights.tracked()).unwrap()).unwrap().iter().all(|g| g.is_finite()));
    let scene = model.observe(&clips[0].frames(), rng).unwrap();
    let frames =
        scene.draw(&scene.forecast(1..3, 1, SamplingMode::Recursive, rng).unwrap().squeeze(0).unwrap()).unwrap();
    assert!(frames.len() == 2 * PIXELS && frames.iter().all(|pixel| (0.0..=1.0).contains(pixel)));
}

#[test]
fn a_trained_feature_network_is_read_back_and_a_cut_one_refused() {
    let digits = digits();
    let training = FeatureTraining::new(&digits).unwrap();
    let report =
        Trainer::new(&TrainConfig { steps: 20, warmup: 2, ..TrainConfig::default() }, 0).run(&training).unwrap();
    assert!(report.curve[19].loss.unwrap() < 0.8 * report.curve[0].loss.unwrap());
    let file = training.file().unwrap();
    assert_eq!(FeatureNetwork::read(&file).unwrap().of_frames(&clips(1, 3)[0].frames()).unwrap().len(), 3 * 128);
    assert!(FeatureNetwork::read(&file[..1000]).err().unwrap().to_string().contains("no whole safetensors"));
}

type Arrays = BTreeMap<String, (Vec<usize>, Vec<f32>)>;

/// Random weights under SRVP's names, and one tensor that is not needed.
fn srvp_arrays() -> Arrays {
    let mut shapes = vec![("decoder.unused".to_owned(), vec![3])];
    for (index, channels) in [1, 64, 128, 256, 512, 128].windows(2).enumerate() {
        let layer = if index == 4 { "encoder.last_conv".into() } else { format!("encoder.conv.{index}") };
        shapes.push((format!("{layer}.0.weight"), vec![channels[1], channels[0], 4, 4]));
        let norm = ["weight", "bias", "running_mean", "running_var"]
            .map(|part| (format!("{layer}.1.{part}"), vec![channels[1]]));
        shapes.extend(norm.into_iter().filter(|_| index > 0));
    }
    for (layer, to, from) in [
        ("w_proj.0", 256, 128),
        ("w_inf.0", 256, 256),
        ("q_y.module.0.0", 256, 640),
        ("q_y.module.1.1", 256, 256),
        ("q_y.module.2.1", 40, 256),
    ] {
        shapes.extend([(format!("{layer}.weight"), vec![to, from]), (format!("{layer}.bias"), vec![to])]);
    }
    let mut rng = Stream::new(0);
    let fill = |(name, shape): (String, Vec<usize>)| {
        let (fan, centre) =
            (shape[1..].iter().product::<usize>() as f64, if name.ends_with("running_var") { 1.5 } else { 0.0 });
        let values =
            (0..shape.iter().product()).map(|_| (centre + rng.uniform(-1.0, 1.0) / fan.sqrt()) as f32).collect();
        (name, (shape, values))
    };
    shapes.into_iter().map(fill).collect()
}

fn read(arrays: &Arrays) -> nsf_nn::Result<FeatureNetwork> {
    let tensors = arrays.iter().map(|(name, (shape, values))| {
        (name, Tensor::from_slice(values, &shape[..], &Device::Cpu).unwrap().to_candle().unwrap())
    });
    FeatureNetwork::read(&safetensors::serialize(tensors, None).unwrap())
}

/// SRVP's encoder as plain loops.
fn srvp_by_hand(arrays: &Arrays, frame: &[f32]) -> Vec<f32> {
    let layers = ["conv.0", "conv.1", "conv.2", "conv.3", "last_conv"].into_iter().zip([
        (64, 32),
        (32, 16),
        (16, 8),
        (8, 4),
        (4, 1),
    ]);
    layers.fold(frame.to_vec(), |x, (layer, (from, to)): (_, (usize, usize))| {
        let (shape, kernel) = &arrays[&format!("encoder.{layer}.0.weight")];
        let norm = ["weight", "bias", "running_mean", "running_var"]
            .map(|part| arrays.get(&format!("encoder.{layer}.1.{part}")));
        let output = |at: usize| {
            let channel = at / (to * to);
            let source = |place: usize, tap: usize| {
                (2 * place + tap).checked_sub(usize::from(to > 1)).filter(|&source| source < from)
            };
            let term = |tap: usize| {
                Some(
                    kernel[channel * shape[1] * 16 + tap]
                        * x[(tap / 16 * from + source(at / to % to, tap / 4 % 4)?) * from + source(at % to, tap % 4)?],
                )
            };
            let mut y: f32 = (0..shape[1] * 16).filter_map(term).sum();
            if let [Some(weight), Some(bias), Some(mean), Some(variance)] =
                norm.map(|array| array.map(|array| array.1[channel]))
            {
                y = (y - mean) / (variance + 1e-5).sqrt() * weight + bias;
            }
            if to == 1 { y.tanh() } else { y.max(0.2 * y) }
        };
        (0..shape[0] * to * to).map(output).collect()
    })
}

#[test]
fn random_srvp_weights_give_what_plain_loops_give() {
    let (mut arrays, frame) = (srvp_arrays(), clips(1, 1)[0].frames());
    let (network, e) = (read(&arrays).unwrap(), srvp_by_hand(&arrays, &frame));
    let close = |found: Vec<f32>, expected: Vec<f32>| {
        found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 2e-5)
    };
    assert!(close(network.of_frames(&frame).unwrap(), e.clone()));

    let dense = |layer: &str, x: Vec<f32>| -> Vec<f32> {
        let rows = arrays[&format!("{layer}.weight")].1.chunks(x.len()).zip(&arrays[&format!("{layer}.bias")].1);
        rows.map(|(row, bias)| bias + row.iter().zip(&x).map(|(w, x)| w * x).sum::<f32>()).collect()
    };
    let relu = |x: Vec<f32>| x.into_iter().map(|x| x.max(0.0)).collect::<Vec<_>>();
    let window = [1.0, -1.0, 0.5, 0.0, 0.3].map(|factor| e.iter().map(|e| factor * e).collect::<Vec<_>>());
    let parts = window.clone().map(|e| relu(dense("w_proj.0", e)));
    let content = dense("w_inf.0", (0..256).map(|at| parts.iter().map(|part| part[at]).sum()).collect());
    assert!(close(network.content(&window).unwrap(), content.into_iter().map(f32::tanh).collect()));
    let mut dynamics =
        dense("q_y.module.2.1", relu(dense("q_y.module.1.1", relu(dense("q_y.module.0.0", window.concat())))));
    dynamics[20..].iter_mut().for_each(|raw| *raw = raw.exp().ln_1p());
    assert!(close(network.dynamics(&window).unwrap(), dynamics));

    arrays.get_mut("w_proj.0.weight").unwrap().0.reverse();
    assert!(read(&arrays).err().unwrap().to_string().contains("w_proj.0.weight of shape [256, 128]"));
}
