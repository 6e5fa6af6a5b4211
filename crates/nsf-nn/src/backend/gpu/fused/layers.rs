//! The weights that a program reads: packed for its products, and their gradient from the tape.
//!
//! ```text
//! ∂L/∂W = Σ δ xᵀ,    ∂L/∂b = Σ δ        over the uses of a layer, the steps and the rows
//! ```
//!
//! The sums are split into fixed parts, which a second launch adds in order.

use candle_core::Result;
use foldhash::HashMap;

use super::super::{Binding, Buffer, DeviceArray, Gpu, Shader, to_words};
use super::pass::Product;

/// The inputs in one iteration of a product's loop. Packed matrices are padded to a multiple of it.
pub(super) const PRODUCT_UNROLL: usize = 8;
/// The side of the tile of a matrix whose gradient one workgroup computes.
const TILE_SIDE: usize = 32;
/// A tile's partial sums: the matrix, then the bias.
const TILE_SIZE: usize = TILE_SIDE * (TILE_SIDE + 1);

/// A matrix `[outputs, inputs]` at `offset` of the flat weights, with its bias right after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Layer {
    pub offset: usize,
    pub inputs: usize,
    pub outputs: usize,
}

/// The tape offsets of one application of a layer.
#[derive(Clone, Copy, Debug)]
pub(super) struct LayerUse {
    pub delta_offset: usize,
    pub input_offset: usize,
    pub has_bias: bool,
}

#[derive(Default)]
pub(super) struct Layers {
    layers: Vec<Layer>,
    indices: HashMap<Layer, usize>,
    uses: Vec<Vec<LayerUse>>,
    /// In vectors of four numbers.
    packed_offsets: HashMap<Product, usize>,
    packed_size: usize,
    /// The `Block`s of `pack_weights.wgsl`.
    pack_table: Vec<[u32; 8]>,
}

/// The tables of a program's layers, on the device.
pub(super) struct LayerTables {
    pack_table: Buffer,
    /// The `Tile`s of `weight_gradient.wgsl`, and then the uses.
    gradient_table: Buffer,
    tile_count: usize,
}

/// What the backward pass left for the weights' gradient.
pub(super) struct Tape<'a> {
    pub buffer: &'a Buffer,
    /// Entries of a record.
    pub width: usize,
    /// One for each step and quad.
    pub record_count: usize,
}

impl Layers {
    pub fn register_layer(&mut self, layer: Layer) -> usize {
        *self.indices.entry(layer).or_insert_with(|| {
            self.layers.push(layer);
            self.uses.push(Vec::new());
            self.layers.len() - 1
        })
    }

    pub fn add_use(&mut self, layer: usize, layer_use: LayerUse) {
        self.uses[layer].push(layer_use);
    }

    /// Reserves a packed matrix for `product`: a row for the bias, then one for each input.
    pub fn register_product(&mut self, product: Product) {
        if self.packed_offsets.contains_key(&product) {
            return;
        }
        let Layer { offset, inputs, outputs } = self.layers[product.layer];
        let [input_count, output_count] = if product.is_transposed { [outputs, inputs] } else { [inputs, outputs] };
        let size = (1 + input_count.next_multiple_of(PRODUCT_UNROLL)) * output_count.div_ceil(4);
        for first in (0..size).step_by(Shader::WORKGROUP_SIZE) {
            let Product { has_bias, is_transposed, .. } = product;
            self.pack_table.push(to_words![
                offset,
                input_count,
                output_count,
                is_transposed,
                has_bias,
                self.packed_size,
                first,
                size
            ]);
        }
        self.packed_offsets.insert(product, self.packed_size);
        self.packed_size += size;
    }

    pub fn get_packed_offset(&self, product: Product) -> usize {
        self.packed_offsets[&product]
    }

    pub fn upload_tables(&self, gpu: &Gpu) -> Result<LayerTables> {
        let mut tiles = Vec::new();
        let mut uses = Vec::new();
        for (&Layer { offset, inputs, outputs }, layer_uses) in self.layers.iter().zip(&self.uses) {
            let has_bias = layer_uses.iter().any(|layer_use| layer_use.has_bias);
            for first_output in (0..outputs).step_by(TILE_SIDE).filter(|_| !layer_uses.is_empty()) {
                for first_input in (0..inputs.max(1)).step_by(TILE_SIDE) {
                    tiles.push(to_words![uses.len(), layer_uses.len(), first_output, first_input]);
                    tiles.push(to_words![offset, outputs, inputs, has_bias && first_input == 0]);
                }
            }
            let encode = |x: &LayerUse| to_words![x.delta_offset, x.input_offset, x.has_bias, 0u32];
            uses.extend(layer_uses.iter().map(encode));
        }
        Ok(LayerTables {
            pack_table: gpu.upload(self.pack_table.as_flattened())?,
            tile_count: tiles.len() / 2,
            gradient_table: gpu.upload([tiles, uses].concat().as_flattened())?,
        })
    }

    pub fn pack_weights(&self, tables: &LayerTables, weights: &DeviceArray) -> Result<Buffer> {
        let gpu = weights.get_gpu();
        let packed = gpu.allocate(4 * self.packed_size)?;
        let arguments = to_words![weights.get_offset(), self.pack_table.len()];
        let bindings = [
            Binding::Host(&arguments),
            Binding::Buffer(&tables.pack_table),
            weights.get_binding(),
            Binding::Buffer(&packed),
        ];
        gpu.dispatch(&Shader::PackWeights, self.pack_table.len(), &bindings)?;
        Ok(packed)
    }

    /// Adds `factor` times the gradient that `tape` holds to that of `weights`.
    pub fn add_gradient(&self, tables: &LayerTables, tape: Tape, factor: f64, weights: &DeviceArray) -> Result<()> {
        let Some(gradient) = weights.get_gradient_accumulator()? else { return Ok(()) };
        let gpu = weights.get_gpu();
        let properties = gpu.get_properties();
        let LayerTables { gradient_table, tile_count, .. } = tables;
        let max_term_count = tape.record_count * self.uses.iter().map(Vec::len).max().unwrap_or(0);
        // Both launches loop serially, over the terms of a part and over the parts.
        let split_count = (max_term_count.isqrt().min(32 * properties.min_workgroup_count / tile_count.max(&1)))
            .max(max_term_count.div_ceil(properties.max_loop_iterations))
            .max(1);
        let partial_sums = gpu.allocate(split_count * tile_count * TILE_SIZE)?;
        let arguments =
            to_words![*tile_count, split_count, tape.width, tape.record_count, weights.get_offset(), factor];
        let tables = [Binding::Host(&arguments), Binding::Buffer(gradient_table)];
        let bindings = [tables, [Binding::Buffer(tape.buffer), Binding::Buffer(&partial_sums)]];
        gpu.dispatch(&Shader::WeightGradient, split_count * tile_count, bindings.as_flattened())?;
        let bindings = [tables, [Binding::Buffer(&partial_sums), Binding::Buffer(&gradient)]];
        gpu.dispatch(
            &Shader::AddWeightGradient,
            Shader::count_workgroups(tile_count * TILE_SIZE),
            bindings.as_flattened(),
        )
    }
}
