//! A convolution as matrix products on blocks of patches.
//!
//! ```text
//! Y = P·W + b        dW = Pᵀ·dY        dP = dY·Wᵀ        a row of P is the window of one output pixel
//! ```
//!
//! After an upsampling, the outputs at each of the four positions in a 2 × 2 block are a convolution of the smaller
//! image with sums of the kernel's entries. For a 3 × 3 kernel that takes 16 products in place of 36.

use std::ops::Range;

use pulp::Arch;

use crate::ImageShape;
use crate::backend::cpu::simd::{Aligned, BLOCK, Gemm, HALF, Start, has_half_blocks, vectorized, with_scratch};
use crate::nn::image::Convolution;

/// Rows of P in one product.
const MAX_BLOCK_ROWS: usize = 192;
/// Columns of P in one product, so that a panel of W stays in the first-level cache.
const MAX_BLOCK_COLUMNS: usize = 288;

/// The outputs at one position in each block of the upsampled image. Without upsampling, there is one phase.
struct Phase {
    /// Where the first one's window starts in a padded image.
    input_offset: usize,
    /// Where the first one starts in an output image.
    output_offset: usize,
    /// For each row and column of the kernel, the first row of W that it is added to.
    kernel_rows: Vec<usize>,
    blocks: Vec<ColumnBlock>,
}

/// Some columns of P.
struct ColumnBlock {
    /// The rows of W that go with them, counted over all phases.
    weight_rows: Range<usize>,
    /// The contiguous parts of a padded image that they are, relative to the start of a window.
    segments: Vec<Range<usize>>,
}

/// Where one output pixel's window starts in the padded images, and where the pixel starts in the outputs.
#[derive(Clone, Copy)]
struct Site {
    input: usize,
    output: usize,
}

pub(super) struct PackedConvolution {
    arch: Arch,
    layer: Convolution,
    input: ImageShape,
    padded: ImageShape,
    output: ImageShape,
    upsampling: usize,
    phases: Vec<Phase>,
    /// The distance between rows of W, Y and their gradients.
    output_stride: usize,
    /// The distance between rows of P.
    patch_stride: usize,
    /// W for all phases, and a last row with the bias.
    matrix: Aligned,
    weight_row_count: usize,
    /// Wᵀ for each block of each phase, in rows `patch_stride` apart. The first backward pass makes them.
    transposes: std::sync::OnceLock<Vec<Vec<Aligned>>>,
}

/// A stride for rows of `width` numbers: whole registers, and no large power of two, at which rows would evict each
/// other from the cache.
fn choose_stride(arch: Arch, width: usize) -> usize {
    let padded = width.next_multiple_of(if width <= HALF && has_half_blocks(arch) { HALF } else { BLOCK });
    if padded.is_multiple_of(4 * BLOCK) { padded + BLOCK } else { padded }
}

/// Splits a window of `height` runs of `run` numbers, `pitch` apart, into blocks whose rows of W start at `first_row`.
fn split_window(first_row: usize, height: usize, run: usize, pitch: usize) -> Vec<ColumnBlock> {
    let count = height * run;
    let width = count.div_ceil(count.div_ceil(MAX_BLOCK_COLUMNS)).next_multiple_of(BLOCK);
    let create_block = |start: usize| {
        let end = count.min(start + width);
        let clip_run = |row: usize| {
            let [first, last] = [start, end].map(|column| column.saturating_sub(row * run).min(run) + row * pitch);
            first..last
        };
        ColumnBlock {
            weight_rows: first_row + start..first_row + end,
            segments: (start / run..end.div_ceil(run)).map(clip_run).collect(),
        }
    };
    (0..count).step_by(width).map(create_block).collect()
}

impl PackedConvolution {
    /// The convolution of `input` after an upsampling by the factor `upsampling`, which is 1 or 2.
    pub fn new(
        arch: Arch,
        layer: Convolution,
        [input, output]: [ImageShape; 2],
        upsampling: usize,
        weights: &[f32],
    ) -> Self {
        let kernel = layer.config.kernel;
        let padding = layer.config.padding;
        let padded = ImageShape { height: input.height + 2 * padding, width: input.width + 2 * padding, ..input };
        let channels = input.channels;
        // The row or column of the padded input that an entry of the kernel meets at the first output of a phase.
        let locate = |phase: usize, entry: usize| (phase + entry + (upsampling - 1) * padding) / upsampling;
        let mut weight_row_count = 0;
        let create_phase = |index: usize| {
            let phase = [index / upsampling, index % upsampling];
            let [top, left] = phase.map(|phase| locate(phase, 0));
            let [height, width] = phase.map(|phase| locate(phase, kernel - 1) + 1 - locate(phase, 0));
            let first_row = weight_row_count;
            weight_row_count += height * width * channels;
            let find_row = |entry: usize| {
                let pixel = (locate(phase[0], entry / kernel) - top) * width + locate(phase[1], entry % kernel) - left;
                first_row + pixel * channels
            };
            Phase {
                input_offset: (top * padded.width + left) * channels,
                output_offset: (phase[0] * output.width + phase[1]) * output.channels,
                kernel_rows: (0..kernel * kernel).map(find_row).collect(),
                blocks: split_window(first_row, height, width * channels, padded.width * channels),
            }
        };
        let phases: Vec<Phase> = (0..upsampling * upsampling).map(create_phase).collect();
        let max_width = phases.iter().flat_map(|phase| &phase.blocks).map(|block| block.weight_rows.len()).max();
        let mut packed = Self {
            arch,
            layer,
            input,
            padded,
            output,
            upsampling,
            phases,
            output_stride: choose_stride(arch, output.channels),
            patch_stride: choose_stride(arch, max_width.unwrap_or(0) + HALF),
            matrix: Aligned::default(),
            weight_row_count,
            transposes: Default::default(),
        };
        let mut matrix = Aligned::default();
        let entries = matrix.take(packed.count_gradient_entries());
        packed.pair_entries(|flat_index, index| entries[index] += weights[flat_index]);
        packed.matrix = matrix;
        packed
    }

    /// The gradient has the layout of `matrix`.
    pub fn count_gradient_entries(&self) -> usize {
        (self.weight_row_count + 1) * self.output_stride
    }

    /// Calls `action` with the index of each weight in the flat vector, and of each entry of `matrix` that it adds to.
    fn pair_entries(&self, mut action: impl FnMut(usize, usize)) {
        let area = self.layer.config.kernel.pow(2);
        for input in 0..self.input.channels {
            for output in 0..self.output.channels {
                let first = self.layer.kernel.offset + (output * self.input.channels + input) * area;
                for (entry, row) in self.phases.iter().flat_map(|phase| phase.kernel_rows.iter().enumerate()) {
                    action(first + entry, (row + input) * self.output_stride + output);
                }
            }
        }
        let bias = self.layer.bias.map(|bias| bias.get_range()).unwrap_or_default();
        bias.zip(self.weight_row_count * self.output_stride..)
            .for_each(|(flat_index, index)| action(flat_index, index));
    }

    pub fn add_to_flat(&self, gradient: &[f32], flat: &mut [f32]) {
        self.pair_entries(|flat_index, index| flat[flat_index] += gradient[index]);
    }

    fn get_weight_rows(&self, rows: &Range<usize>) -> &[f32] {
        &self.matrix.get()[rows.start * self.output_stride..rows.end * self.output_stride]
    }

    fn transpose_block(&self, block: &ColumnBlock) -> Aligned {
        let mut transposed = Aligned::default();
        let entries = transposed.take(self.output.channels * self.patch_stride);
        for (column, row) in self.get_weight_rows(&block.weight_rows).chunks_exact(self.output_stride).enumerate() {
            entries[column..].iter_mut().step_by(self.patch_stride).zip(row).for_each(|(entry, value)| *entry = *value);
        }
        transposed
    }

    /// For each row of `image_count` images, where it starts in the padded ones.
    fn list_padded_rows(&self, image_count: usize) -> impl Iterator<Item = usize> {
        let padding = self.layer.config.padding;
        let ImageShape { height, width, channels } = self.padded;
        (0..image_count).flat_map(move |image| {
            (padding..height - padding).map(move |row| ((image * height + row) * width + padding) * channels)
        })
    }

    /// The images within their zeros, and room after them for a copy of whole registers.
    fn pad_images(&self, x: &[f32]) -> Vec<f32> {
        let image_count = x.len() / self.input.count_values();
        let mut padded = vec![0.0; image_count * self.padded.count_values() + HALF];
        for (row, start) in
            x.chunks_exact(self.input.width * self.input.channels).zip(self.list_padded_rows(image_count))
        {
            padded[start..][..row.len()].copy_from_slice(row);
        }
        padded
    }

    /// The outputs of the first phase. Those of another lie further on by its offsets.
    fn list_sites(&self, image_count: usize) -> Vec<Site> {
        let stride = self.layer.config.stride;
        let mut sites = Vec::with_capacity(image_count * self.output.height * self.output.width);
        for image in 0..image_count {
            for row in 0..self.output.height / self.upsampling {
                let input = (image * self.padded.height + row * stride) * self.padded.width;
                let output = (image * self.output.height + row * self.upsampling) * self.output.width;
                sites.extend((0..self.output.width / self.upsampling).map(|column| Site {
                    input: (input + column * stride) * self.input.channels,
                    output: (output + column * self.upsampling) * self.output.channels,
                }));
            }
        }
        sites
    }

    /// Fills the rows of P for `sites`, from the `padded` images at a phase's offset.
    fn gather_patches(&self, padded: &[f32], sites: &[Site], block: &ColumnBlock, patches: &mut [f32]) {
        vectorized(
            self.arch,
            #[inline(always)]
            || {
                let mut column = 0;
                for segment in &block.segments {
                    // Whole registers are copied. The next segment overwrites the excess, or no product reads it.
                    let count = segment.len().next_multiple_of(HALF);
                    for (site, row) in sites.iter().zip(patches.chunks_exact_mut(self.patch_stride)) {
                        let source = padded[site.input + segment.start..][..count].as_chunks::<HALF>().0;
                        for (target, source) in row[column..][..count].as_chunks_mut().0.iter_mut().zip(source) {
                            *target = *source;
                            // Without this barrier the loop becomes a call, which costs more than a short copy.
                            std::hint::black_box(());
                        }
                    }
                    column += segment.len();
                }
            },
        );
    }

    /// The transpose of [`Self::gather_patches`].
    fn scatter_patches(&self, patches: &[f32], sites: &[Site], block: &ColumnBlock, padded: &mut [f32]) {
        vectorized(
            self.arch,
            #[inline(always)]
            || {
                let mut column = 0;
                for segment in &block.segments {
                    for (site, row) in sites.iter().zip(patches.chunks_exact(self.patch_stride)) {
                        add_short(&row[column..][..segment.len()], &mut padded[site.input + segment.start..]);
                    }
                    column += segment.len();
                }
            },
        );
    }

    /// Borrows buffers for P and for Y.
    fn with_buffers(&self, work: impl FnOnce(&mut [f32], &mut [f32])) {
        with_scratch(|scratch| {
            let buffer = scratch.take(MAX_BLOCK_ROWS * (self.patch_stride + self.output_stride));
            let (patches, outputs) = buffer.split_at_mut(MAX_BLOCK_ROWS * self.patch_stride);
            work(patches, outputs);
        });
    }

    pub fn run_forward(&self, x: &[f32]) -> Vec<f32> {
        let image_count = x.len() / self.input.count_values();
        let padded = self.pad_images(x);
        let sites = self.list_sites(image_count);
        let bias = &self.matrix.get()[self.weight_row_count * self.output_stride..][..self.output.channels];
        let mut y = bias.repeat(image_count * self.output.height * self.output.width);
        self.with_buffers(|patches, outputs| {
            for (phase, sites) in
                self.phases.iter().flat_map(|phase| sites.chunks(MAX_BLOCK_ROWS).map(move |sites| (phase, sites)))
            {
                for (index, block) in phase.blocks.iter().enumerate() {
                    self.gather_patches(&padded[phase.input_offset..], sites, block, patches);
                    self.arch.dispatch(Gemm {
                        m: sites.len(),
                        k: block.weight_rows.len(),
                        n: self.output.channels,
                        stride: self.output_stride,
                        a: patches,
                        a_strides: [self.patch_stride, 1],
                        b: self.get_weight_rows(&block.weight_rows),
                        c: outputs,
                        start: if index == 0 { Start::Zero } else { Start::Keep },
                    });
                }
                vectorized(
                    self.arch,
                    #[inline(always)]
                    || {
                        for (site, row) in sites.iter().zip(outputs.chunks_exact(self.output_stride)) {
                            add_short(&row[..bias.len()], &mut y[site.output + phase.output_offset..]);
                        }
                    },
                );
            }
        });
        y
    }

    /// Adds the gradient of `matrix` to `accumulator`. Returns that of `x` if `requires_input_grad`, or else nothing.
    pub fn run_backward(&self, x: &[f32], dy: &[f32], accumulator: &mut [f32], requires_input_grad: bool) -> Vec<f32> {
        let image_count = x.len() / self.input.count_values();
        let channels = self.output.channels;
        let padded = self.pad_images(x);
        let sites = self.list_sites(image_count);
        let transpose_phase = |phase: &Phase| phase.blocks.iter().map(|block| self.transpose_block(block)).collect();
        let transposes = requires_input_grad
            .then(|| self.transposes.get_or_init(|| self.phases.iter().map(transpose_phase).collect()));
        let mut padded_gradient = vec![0.0; if requires_input_grad { padded.len() } else { 0 }];
        let (accumulator, bias_gradient) = accumulator.split_at_mut(self.weight_row_count * self.output_stride);
        self.with_buffers(|patches, outputs| {
            for (phase_index, phase) in self.phases.iter().enumerate() {
                for sites in sites.chunks(MAX_BLOCK_ROWS) {
                    outputs.fill(0.0);
                    vectorized(
                        self.arch,
                        #[inline(always)]
                        || {
                            for (site, row) in sites.iter().zip(outputs.chunks_exact_mut(self.output_stride)) {
                                let pixel = &dy[site.output + phase.output_offset..][..channels];
                                add_short(pixel, row);
                                add_short(pixel, bias_gradient);
                            }
                        },
                    );
                    for (block_index, block) in phase.blocks.iter().enumerate() {
                        self.gather_patches(&padded[phase.input_offset..], sites, block, patches);
                        self.arch.dispatch(Gemm {
                            m: block.weight_rows.len(),
                            k: sites.len(),
                            n: channels,
                            stride: self.output_stride,
                            a: patches,
                            a_strides: [1, self.patch_stride],
                            b: outputs,
                            c: &mut accumulator[block.weight_rows.start * self.output_stride..],
                            start: Start::Keep,
                        });
                        let Some(transposes) = transposes else { continue };
                        self.arch.dispatch(Gemm {
                            m: sites.len(),
                            k: channels,
                            n: block.weight_rows.len(),
                            stride: self.patch_stride,
                            a: outputs,
                            a_strides: [self.output_stride, 1],
                            b: transposes[phase_index][block_index].get(),
                            c: patches,
                            start: Start::Zero,
                        });
                        self.scatter_patches(patches, sites, block, &mut padded_gradient[phase.input_offset..]);
                    }
                }
            }
        });
        let row_size = self.input.width * self.input.channels;
        let rows = self.list_padded_rows(if requires_input_grad { image_count } else { 0 });
        rows.map(|start| &padded_gradient[start..][..row_size]).collect::<Vec<_>>().concat()
    }
}

/// Adds `terms` to the start of `sums`. It is inlined, for slices of a few registers.
#[inline(always)]
fn add_short(terms: &[f32], sums: &mut [f32]) {
    let (sums, last_sums) = sums[..terms.len()].as_chunks_mut::<HALF>();
    let (terms, last_terms) = terms.as_chunks::<HALF>();
    for (sums, terms) in sums.iter_mut().zip(terms) {
        *sums = std::array::from_fn(|lane| sums[lane] + terms[lane]);
        // A chunk is a register already. Without this barrier LLVM vectorises across chunks.
        std::hint::black_box(());
    }
    last_sums.iter_mut().zip(last_terms).for_each(|(sum, term)| *sum += term);
}
