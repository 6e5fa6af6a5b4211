//! One method's marks in its own colour, and a figure of one panel made of several.

use crate::{Axis, Colour, Figure, Mark, Panel};

/// Marks of one colour.
#[derive(Clone, Debug)]
pub struct Trace {
    /// Their colour.
    pub colour: Colour,
    /// Their entry in the legend, unless it is empty.
    pub label: String,
    /// The marks.
    pub marks: Vec<Mark>,
}

impl Trace {
    /// The mean of `curves` as a line, and their range as a band. They must all have the same x values.
    pub fn from_curves(colour: Colour, label: String, curves: &[Vec<(f64, f64)>]) -> Self {
        let mut line = Vec::new();
        let mut band = Vec::new();
        for (index, &(x, _)) in curves.first().into_iter().flatten().enumerate() {
            let values = || curves.iter().map(|curve| curve[index].1);
            line.push((x, values().sum::<f64>() / curves.len() as f64));
            band.push((x, values().fold(f64::MAX, f64::min), values().fold(f64::MIN, f64::max)));
        }
        Self { colour, label, marks: vec![Mark::Band(band), Mark::Line(line)] }
    }
}

impl Figure {
    /// One panel with all of `traces`, the bands behind the other marks.
    pub fn from_traces(title: &str, axes: [Axis; 2], traces: impl IntoIterator<Item = Trace>) -> Self {
        let mut legend = Vec::new();
        let mut marks = Vec::new();
        for trace in traces {
            marks.extend(trace.marks.into_iter().map(|mark| (trace.colour, mark)));
            legend.extend((!trace.label.is_empty()).then_some((trace.colour, trace.label)));
        }
        marks.sort_by_key(|(_, mark)| !matches!(mark, Mark::Band(_)));
        let panels = Vec::from_iter((!marks.is_empty()).then(|| Panel { title: String::new(), axes, marks }));
        Self { title: title.into(), columns: 1, panels, legend }
    }
}
