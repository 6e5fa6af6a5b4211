//! For each task, the distances under the reference rows, the located digits and the cost.

use nsf_base::statistics::Summary;
use nsf_lab::Results;
use nsf_lab::table::{Column, Table};

use crate::score::HORIZONS;
use crate::settings::{END_TO_END, MovingMnist, TRACKED};

/// Each row's id and label, in order.
const ROWS: [(&str, &str); 16] = [
    ("reference/floor", "Truth (the floor)"),
    ("reference/marginals", "Truth, each frame from another path"),
    ("reference/frozen", "Last context frame, frozen"),
    ("reference/shuffled", "Truth, shuffled in blocks of 5"),
    ("reference/other-digits", "Truth, with other digits"),
    ("reference/blur1", "Truth, blurred by 1 px"),
    ("reference/blur2", "Truth, blurred by 2 px"),
    ("reference/noiseless", "Truth, bounces without noise"),
    ("reference/bayes", "Particle filter (the limit)"),
    ("latent-sde", "Latent SDE"),
    ("latent-nsf-paper/recursive", "Latent NSF as published, recursive"),
    ("latent-nsf-paper/one-step", "Latent NSF as published, one-step"),
    ("latent-nsf/recursive", "Latent NSF, ours, recursive"),
    ("latent-nsf/one-step", "Latent NSF, ours, one-step"),
    ("latent-nsf-convolutional/recursive", "Latent NSF, narrow published networks, recursive"),
    ("latent-nsf-convolutional/one-step", "Latent NSF, narrow published networks, one-step"),
];
/// The static, dynamics and frame-wise distances that the paper prints.
const PUBLISHED: [(&str, [&str; 3]); 3] = [
    ("latent-sde", ["2.66 ± 0.87", "5.39 ± 3.10", "0.58 ± 0.21"]),
    ("latent-nsf-paper/recursive", ["2.36 ± 0.60", "7.76 ± 2.56", "0.63 ± 0.17"]),
    ("latent-nsf-paper/one-step", ["1.67 ± 0.47", "", "0.63 ± 0.15"]),
];
const DISTANCES: [(&str, &str); 3] =
    [("Static FD", "static_fd"), ("Dynamics FD", "dynamics_fd"), ("Frame-wise FD", "frame_fd")];

const END_TO_END_NOTE: &str = "Encoder, decoder and dynamics are trained together on pixels, with no labels. The cpu profile has a spatial-transformer decoder in place of the paper's: it pastes two sprites that the encoder learns to find in the context, which makes appearance far easier. Only the rows with narrow published networks draw frames as the paper does.";
const TRACKED_NOTE: &str = "No network here reads pixels. A hand-written tracker fits two sprites and their corners to each clip, and a model learns how one corner moves. The particle filter knows the generator and reads the same corners, so it is the limit for a calibrated forecast.";

/// What readers call a method.
pub fn get_label(method: &str) -> String {
    ROWS.iter().find(|row| row.0 == method).map_or(method, |row| row.1).to_owned()
}

/// The methods that were scored on `task`: the known rows in order, then any others.
pub fn list_scored<'a>(results: &'a Results, task: &str) -> Vec<&'a str> {
    let mut methods = results.methods();
    methods.retain(|method| results.summary(task, method, "frame_fd").is_some());
    methods.sort_by_key(|method| ROWS.iter().position(|row| row.0 == *method).unwrap_or(ROWS.len()));
    methods
}

/// Some methods on one task.
struct Rows<'a> {
    experiment: &'a MovingMnist,
    results: &'a Results,
    task: &'static str,
    methods: Vec<&'a str>,
}

impl Rows<'_> {
    /// A metric of each row, or else of the trained model that the row is sampled from.
    fn list_cells(&self, metric: &str) -> Vec<Option<Summary>> {
        let summarise = |method: &str| self.results.summary(self.task, method, metric);
        self.methods.iter().map(|method| summarise(method).or_else(|| summarise(method.split_once('/')?.0))).collect()
    }

    fn build_table(&self, name: &'static str, title: &str, columns: Vec<Column>, notes: Vec<String>) -> Table {
        let study = match self.task {
            TRACKED => "Transition models on tracked Moving MNIST",
            _ => "Moving MNIST from pixels",
        };
        let labels = self.methods.iter().map(|method| get_label(method)).collect();
        Table { name, title: format!("{study}: {title}"), subject: "Method", labels, columns, notes }
    }

    fn build_distance_columns(&self) -> Vec<Column> {
        let all = DISTANCES.iter().chain([&("Late dynamics FD", "late_dynamics_fd")]);
        all.map(|(heading, metric)| Column::results(*heading, 3, self.list_cells(metric))).collect()
    }

    fn build_published_column(&self, index: usize) -> Column {
        let get_cell =
            |method: &&str| PUBLISHED.iter().find(|row| row.0 == *method).map_or("", |row| row.1[index]).to_owned();
        Column::text(format!("{}: published", DISTANCES[index].0), self.methods.iter().map(get_cell))
    }

    fn build_horizon_columns(&self, heading: &str, metric: &str, decimals: usize, horizons: &[usize]) -> Vec<Column> {
        let build_column = |horizon| {
            Column::results(
                format!("{heading} at {horizon}"),
                decimals,
                self.list_cells(&format!("{metric}@{horizon}")),
            )
        };
        horizons.iter().map(build_column).collect()
    }

    fn describe_network(&self) -> String {
        format!(
            "Distances are on the feature network with SHA-256 {}…. The paper's are on SRVP's network, so unless that is the one used, they compare with ours in order and ratio only.",
            &self.experiment.network.checksum()[..12]
        )
    }

    fn build_distances(&self, name: &'static str) -> Table {
        let protocol = &self.experiment.protocol;
        let method = format!(
            "Each of {} {} contexts has {} forecasts against as many true continuations. Cells are the mean over contexts, ± the sd over training seeds. Dynamics are of horizons 1–5, late dynamics and static of 21–25. One-step frames form no path, so they have no dynamics.",
            protocol.contexts,
            format!("{:?}", protocol.part).to_lowercase(),
            protocol.samples
        );
        let is_tracked = self.task == TRACKED;
        let learned = if is_tracked { TRACKED_NOTE } else { END_TO_END_NOTE };
        let notes =
            [learned.into(), method, self.describe_network()].into_iter().chain(self.experiment.source.credit.clone());
        let mut columns = self.build_distance_columns();
        columns.extend((0..3).filter(|_| !is_tracked).map(|index| self.build_published_column(index)));
        self.build_table(name, "Fréchet distances", columns, notes.collect())
    }

    fn build_five_contexts(&self, name: &'static str) -> Table {
        let columns = DISTANCES.iter().enumerate().flat_map(|(index, (heading, metric))| {
            [
                Column::results(*heading, 3, self.list_cells(&format!("{metric}_of_five"))),
                Column::means(format!("{heading}: spread"), 3, self.list_cells(&format!("{metric}_of_five_sd"))),
                self.build_published_column(index),
            ]
        });
        let spread = "The spread is the paper's ±: the sd over contexts, or for frames over the 25 horizons. Our five contexts are not the paper's.";
        self.build_table(
            name,
            "the first five contexts",
            columns.collect(),
            vec![spread.into(), self.describe_network()],
        )
    }

    fn build_positions(&self, name: &'static str) -> Table {
        let mut columns = [
            self.build_horizon_columns("Energy distance", "energy_distance", 2, &HORIZONS),
            self.build_horizon_columns("Error of the mean", "mean_error", 2, &HORIZONS),
            self.build_horizon_columns("Spread ratio", "spread_ratio", 2, &HORIZONS[2..]),
        ]
        .concat();
        columns.push(Column::results("Speed error", 2, self.list_cells("speed_error")));
        columns.push(Column::results("Outside, %", 3, self.list_cells("outside_percent")));
        let missed = self.results.summary(self.task, "reference/floor", "locator_miss_rate").map(|rate| {
            format!("In true frames the search misses the generator's corners {:.2}% of the time.", 100.0 * rate.mean)
        });
        let located = "The context's two true images are located in each frame, which gives four coordinates in pixels. The spread ratio is the forecasts' over the truth's, and speed is in pixels a frame. Outside counts the forecast frames in which a sprite crosses an edge.";
        self.build_table(name, "where the digits are", columns, [located.into()].into_iter().chain(missed).collect())
    }

    fn build_pixels(&self, name: &'static str) -> Table {
        let columns = [
            self.build_horizon_columns("Fit residual", "fit_residual", 5, &HORIZONS),
            self.build_horizon_columns("Mean frame's MSE", "mean_frame_mse", 4, &HORIZONS),
        ];
        let residual = "The fit residual is the pixel MSE between a frame and the two true images where they fit it best. It is 0 for perfectly legible digits.";
        self.build_table(name, "pixel errors", columns.concat(), vec![residual.into()])
    }

    fn build_costs(&self, name: &'static str) -> Table {
        let mut columns = self.build_distance_columns();
        columns.extend([
            Column::means("Reconstruction px", 1, self.list_cells("reconstruction_px")),
            Column::means("kFLOPs to frame 25", 0, self.list_cells("kflops")),
            Column::means("Sampling ms", 2, self.list_cells("ms_per_100_samples")),
            Column::means("Drawing ms", 2, self.list_cells("ms_per_100_frames")),
            Column::means("Training core-s", 0, self.list_cells("train_seconds")),
        ]);
        let cost = format!(
            "Reconstruction is the median distance of a digit from its true position in the redrawn context. FLOPs are those of one sample's transitions. Sampling takes 100 samples to frame 25, the latent posterior included, and drawing turns 100 poses into frames; both with nothing else running. Processor: {}.",
            self.results.processors()
        );
        self.build_table(name, "cost", columns, vec![cost, self.describe_network()])
    }
}

/// The tables of each task that has results.
pub fn build_all(experiment: &MovingMnist, results: &Results) -> Vec<Table> {
    let select_rows = |task: &'static str, is_kept: fn(&str) -> bool| {
        let methods = list_scored(results, task).into_iter().filter(|method| is_kept(method)).collect();
        Rows { experiment, results, task, methods }
    };
    // An ablation's id has a plus.
    let [end_to_end, tracked] = [END_TO_END, TRACKED].map(|task| select_rows(task, |id| !id.contains('+')));
    let select_models = |task| select_rows(task, |id| !id.starts_with("reference/"));
    let mut tables = vec![
        end_to_end.build_distances("table"),
        end_to_end.build_five_contexts("five-contexts"),
        end_to_end.build_positions("positions"),
        end_to_end.build_pixels("pixels"),
        select_models(END_TO_END).build_costs("models"),
        tracked.build_distances("tracked"),
        tracked.build_positions("tracked-positions"),
        select_models(TRACKED).build_costs("tracked-models"),
    ];
    tables.retain(Table::has_results);
    tables
}
