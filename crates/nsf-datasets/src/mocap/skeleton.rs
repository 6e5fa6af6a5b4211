//! Acclaim skeleton files (ASF), and where a frame of motion puts each bone.
//!
//! ```text
//! R = R_parent · C · M · C⁻¹,      end = end_parent + length · R · direction
//! ```
//!
//! C is the bone's axes and M its angles in the frame, each a turn about x, then y, then z.

use anyhow::{Context, Result, bail, ensure};
use nalgebra::{Rotation3, Vector3};

use super::motion::{finite_numbers, words};
use crate::Motion;

#[derive(Clone, Debug, Default)]
struct Bone {
    name: String,
    direction: Vector3<f64>,
    length: f64,
    axes: Rotation3<f64>,
    /// For each of its numbers in a frame, the axis that it turns about, if it is an angle.
    freedoms: Vec<Option<usize>>,
}

/// Bones, each after its parent.
#[derive(Clone, Debug)]
pub struct Skeleton(Vec<(usize, Bone)>);

fn turn(degrees: Vector3<f64>) -> Rotation3<f64> {
    Rotation3::from_euler_angles(degrees.x.to_radians(), degrees.y.to_radians(), degrees.z.to_radians())
}

impl Bone {
    fn take(&mut self, key: &str, rest: &[&str]) -> Result<()> {
        let numbers =
            |count: usize| finite_numbers(rest.get(..count).with_context(|| format!("{key} needs {count} numbers"))?);
        match key {
            "name" => self.name = rest.concat().to_lowercase(),
            "direction" => self.direction = Vector3::from_vec(numbers(3)?),
            "length" => self.length = numbers(1)?[0],
            "axis" => {
                ensure!(
                    rest.get(3).is_none_or(|order| order.eq_ignore_ascii_case("xyz")),
                    "only the order XYZ is supported; export it so"
                );
                self.axes = turn(Vector3::from_vec(numbers(3)?));
            }
            "dof" => {
                self.freedoms = rest
                    .iter()
                    .map(|name| ["rx", "ry", "rz"].iter().position(|axis| name.eq_ignore_ascii_case(axis)))
                    .collect()
            }
            _ => {}
        }
        Ok(())
    }
}

impl Skeleton {
    /// Reads the text of an ASF file.
    pub fn parse(text: &str) -> Result<Self> {
        let root = Bone {
            name: "root".into(),
            freedoms: vec![None, None, None, Some(0), Some(1), Some(2)],
            ..Bone::default()
        };
        let (mut section, mut loose, mut placed) = (String::new(), Vec::<Bone>::new(), vec![(0, root)]);
        for (line, words) in words(text) {
            let key = words[0].to_lowercase();
            match (section.as_str(), key.as_str(), loose.last_mut()) {
                _ if key.starts_with(':') => section = key,
                (":bonedata", "begin", _) => loose.push(Bone::default()),
                (":bonedata", _, Some(bone)) => bone.take(&key, &words[1..]).with_context(|| format!("line {line}"))?,
                (":hierarchy", ..) => {
                    for child in &words[1..] {
                        let parent = placed.iter().position(|(_, bone)| bone.name == key);
                        let Some((parent, child)) =
                            parent.zip(loose.iter().position(|bone| bone.name.eq_ignore_ascii_case(child)))
                        else {
                            bail!(
                                "line {line}: {key} must be joined to the root already, and {child} must be a bone that is not"
                            )
                        };
                        placed.push((parent, loose.remove(child)));
                    }
                }
                _ => {}
            }
        }
        ensure!(
            placed.len() > 1 && loose.is_empty(),
            "its hierarchy does not hold all its bones; if it was cut short, copy it again"
        );
        Ok(Self(placed))
    }

    /// Each bone's two ends, with the root at the origin, for a `frame` that is laid out as those of `motion`.
    pub fn pose(&self, motion: &Motion, frame: &[f64]) -> Vec<[[f64; 3]; 2]> {
        let mut ends: Vec<(Rotation3<f64>, Vector3<f64>)> = Vec::new();
        for (parent, bone) in &self.0 {
            let (mut angles, place) = (Vector3::zeros(), motion.bones.iter().find(|(name, _)| *name == bone.name));
            for (axis, &angle) in bone.freedoms.iter().zip(place.map_or(&[][..], |(_, place)| &frame[place.clone()])) {
                axis.iter().for_each(|&axis| angles[axis] = angle);
            }
            let (outer, start) = ends.get(*parent).copied().unwrap_or_default();
            let rotation = outer * bone.axes * turn(angles) * bone.axes.inverse();
            ends.push((rotation, start + rotation * bone.direction * bone.length));
        }
        self.0
            .iter()
            .zip(&ends)
            .skip(1)
            .map(|((parent, _), (_, end))| [ends[*parent].1.into(), (*end).into()])
            .collect()
    }
}
