//! The reader of digits, and the generator against figures from an independent simulation of its rules.

use std::io::Write;
use std::path::Path;

use nsf_base::Stream;
use nsf_datasets::Digits;
use nsf_datasets::clip::{BOUNCE_NOISE, Clip, FRAME, SPRITE, corners, draw};
use proptest::prelude::*;

fn clips(count: u64, frames: usize) -> impl Iterator<Item = Clip> {
    let digits = Digits::stand_ins(20, &mut Stream::new(0));
    (0..count).map(move |index| Clip::new(&digits, frames, Stream::new(1).numbered(index)))
}

#[test]
fn digits_bounce_as_often_as_they_should_and_keep_their_speed() {
    let (mut rng, mut bounces) = (Stream::new(0), 0);
    for start in clips(5000, 1).flat_map(|clip| clip.path[0]) {
        let mut flight = start;
        for _ in 0..24 {
            bounces += usize::from(flight.advance(BOUNCE_NOISE, &mut rng));
            assert!(flight.corner.iter().all(|place| (0.0..=32.0).contains(place)));
        }
        let speed = |[v, u]: [f64; 2]| v.hypot(u);
        assert!((speed(flight.velocity) - speed(start.velocity)).abs() < 1e-9);
    }
    let rate = bounces as f64 / 10_000.0;
    assert!((rate - 2.79).abs() < 0.05, "{rate}");
}

#[test]
fn continuations_spread_as_they_should() {
    let (mut rng, mut variances) = (Stream::new(0), [0.0; 4]);
    for clip in clips(1000, 26) {
        // Half the mean squared distance between two continuations is their variance.
        for _ in 0..16 {
            let [a, b] = [(); 2].map(|()| clip.continuation(25, 25, BOUNCE_NOISE, &mut rng));
            for (variance, horizon) in variances.iter_mut().zip([1, 5, 10, 25]) {
                let [a, b] = [&a, &b].map(|path| corners(&path[horizon - 1]).concat());
                *variance += a.iter().zip(b).map(|(a, b)| f64::from(a - b).powi(2)).sum::<f64>() / (4.0 * 16_000.0);
            }
        }
    }
    let spreads = variances.map(f64::sqrt);
    let close = spreads.iter().zip([0.0, 0.6, 1.8, 6.2]).all(|(found, known)| (found - known).abs() <= 0.08 * known);
    assert!(close, "{spreads:?}");
}

#[test]
fn a_longer_clip_starts_with_the_same_frames() {
    let [short, long] = [25, 50].map(|frames| clips(1, frames).next().unwrap().frames());
    assert!(long.starts_with(&short));
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// One image that brightens from left to right, and its label.
fn files() -> [Vec<u8>; 2] {
    let header = [0, 0, 8, 3, 0, 0, 0, 1, 0, 0, 0, 28, 0, 0, 0, 28];
    [header.into_iter().chain((0..784).map(|pixel| (pixel % 28) as u8 * 8)).collect(), vec![0, 0, 8, 1, 0, 0, 0, 1, 7]]
}

fn read(images: &[u8], labels: &[u8]) -> anyhow::Result<Digits> {
    Digits::from_idx((Path::new("images"), images), (Path::new("labels"), labels))
}

#[test]
fn a_ramp_is_read_and_resized_to_a_ramp() {
    let [images, labels] = files().map(|file| gzip(&file));
    let (sprite, class) = read(&images, &labels).unwrap().draw(&mut Stream::new(0));
    assert_eq!(class, 7);
    for column in 1..31 {
        assert!((255.0 * sprite[5 * SPRITE + column] - (7.0 * column as f32 - 0.5)).abs() < 1e-3);
    }
}

#[test]
fn wrong_files_are_named_with_their_cause() {
    let [images, labels] = files();
    let (whole, label) = (gzip(&images), gzip(&labels));
    for (images, labels, cause) in [
        (&images[..], &label[..], "gzip it"),
        (&whole[..whole.len() - 3], &label, "no whole gzip"),
        (&gzip(&images[..700]), &label, "do not fill"),
        (&label, &whole, "28 × 28"),
        (&whole, &gzip(&[0, 0, 8, 1, 0, 0, 0, 1, 10]), "from 0 to 9"),
        (&gzip(&[&images[..16], &[0; 784]].concat()), &label, "blank"),
    ] {
        let message = format!("{:#}", read(images, labels).unwrap_err());
        assert!(message.contains(cause), "{message}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_change_to_a_header_is_refused(at in 0..16usize, change in 1..=255u8) {
        let [mut images, labels] = files();
        images[at] ^= change;
        prop_assert!(read(&gzip(&images), &gzip(&labels)).is_err());
    }

    #[test]
    fn drawing_matches_a_sum_for_each_pixel(placing in any::<[[i8; 2]; 2]>()) {
        let (sprites, placing) = (clips(1, 1).next().unwrap().sprites, placing.map(|corner| corner.map(|place| i32::from(place) / 2 + 8)));
        for (pixel, value) in draw(&sprites, [placing].into_iter()).into_iter().enumerate() {
            let ink = |digit: usize| match [(pixel / FRAME) as i32 - placing[digit][0], (pixel % FRAME) as i32 - placing[digit][1]] {
                [row @ 0..32, column @ 0..32] => sprites[digit][(row * 32 + column) as usize],
                _ => 0.0,
            };
            prop_assert_eq!(value, (ink(0) + ink(1)).min(1.0));
        }
    }
}
