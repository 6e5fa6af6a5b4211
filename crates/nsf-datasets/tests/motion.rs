//! A two-boned limb whose poses can be worked out by hand, and corrupt files of it.

use nsf_datasets::{Motion, Skeleton};
use proptest::prelude::*;

const SKELETON: &str = ":bonedata\nbegin\nname thigh\ndirection 0 -1 0\nlength 2\naxis 0 90 0 XYZ\ndof rx\nend
begin\nname shin\ndirection 0 -1 0\nlength 1\naxis 0 0 0 XYZ\ndof rx rz\nend\n:hierarchy\nbegin\nroot thigh\nthigh shin\nend\n";
const MOTION: &str =
    "# a limb\n:DEGREES\n1\nroot 5 5 5 0 0 0\nthigh 0\nshin 0 90\n2\nroot 5 5 5 0 0 0\nshin 90 0\nthigh 90\n";

#[test]
fn angles_turn_bones_about_their_own_axes() {
    let (skeleton, motion) = (Skeleton::parse(SKELETON).unwrap(), Motion::parse(MOTION).unwrap());
    // The thigh's x axis is the world's −z.
    for (frame, expected) in
        motion.frames.iter().zip([[[0.0, -2.0, 0.0], [1.0, -2.0, 0.0]], [[-2.0, 0.0, 0.0], [-2.0, 0.0, -1.0]]])
    {
        let [knee, foot] = skeleton.pose(&motion, frame)[1];
        assert!(
            [knee, foot].concat().iter().zip(expected.concat()).all(|(found, exact)| (found - exact).abs() < 1e-12),
            "{knee:?} {foot:?}"
        );
    }
}

#[test]
fn a_windows_file_is_the_same_and_a_broken_one_names_its_line() {
    assert_eq!(
        Motion::parse(&format!("\u{feff}{}", MOTION.replace('\n', " \r\n"))).unwrap(),
        Motion::parse(MOTION).unwrap()
    );
    for (from, to, named) in [
        ("thigh 90", "thigh x", "line 10"),
        ("thigh 90", "", "lacks thigh"),
        ("\n2\n", "\n3\n", "frame 3"),
        ("shin 90 0", "shin 90", "line 9"),
        ("DEGREES", "RADIANS", "radians"),
    ] {
        let message = format!("{:#}", Motion::parse(&MOTION.replace(from, to)).unwrap_err());
        assert!(message.contains(named), "{message}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_file_is_an_error_or_gives_finite_poses(at in 0usize..200, cut in 0usize..12, junk in "[ \n0-9a-z:.-]{0,4}") {
        let damaged = |text: &str| format!("{}{junk}{}", &text[..at % text.len()], &text[(at % text.len() + cut).min(text.len())..]);
        for (skeleton, motion) in [(damaged(SKELETON), MOTION.to_owned()), (SKELETON.to_owned(), damaged(MOTION))] {
            if let (Ok(skeleton), Ok(motion)) = (Skeleton::parse(&skeleton), Motion::parse(&motion)) {
                prop_assert!(motion.frames.iter().flat_map(|frame| skeleton.pose(&motion, frame)).flatten().flatten().all(f64::is_finite));
            }
        }
    }
}
