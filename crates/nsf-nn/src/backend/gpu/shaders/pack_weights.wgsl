// Copies matrices into the layout of `run_product`: a row for the bias, a row for each input, then rows of zeros.
// A vector holds four outputs, a quarter of the width apart.

struct Arguments {
    weights_offset: u32,
    block_count: u32,
}

// The vectors of one matrix that one workgroup writes.
struct Block {
    offset: u32,
    input_count: u32,
    output_count: u32,
    is_transposed: u32,
    has_bias: u32,
    packed_offset: u32,
    first_vector: u32,
    vector_count: u32,
}

@group(0) @binding(0) var<storage, read> arguments: Arguments;
@group(0) @binding(1) var<storage, read> blocks: array<Block>;
@group(0) @binding(2) var<storage, read> weights: array<f32>;
@group(0) @binding(3) var<storage, read_write> packed: array<vec4f>;

fn read_weight(block: Block, row: u32, output: u32) -> f32 {
    if output >= block.output_count || row > block.input_count || (row == 0u && block.has_bias == 0u) {
        return 0.0;
    }
    var index = output * block.input_count + row - 1u;
    if row == 0u {
        index = block.input_count * block.output_count + output;
    } else if block.is_transposed == 1u {
        index = (row - 1u) * block.output_count + output;
    }
    return weights[arguments.weights_offset + block.offset + index];
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = get_group_index(id);
    let block = blocks[min(group, arguments.block_count - 1u)];
    let index = block.first_vector + thread;
    if group >= arguments.block_count || index >= block.vector_count {
        return;
    }
    let stride = (block.output_count + 3u) / 4u;
    let row = index / stride;
    let outputs = index % stride + stride * vec4u(0u, 1u, 2u, 3u);
    packed[block.packed_offset + index] = vec4f(
        read_weight(block, row, outputs.x),
        read_weight(block, row, outputs.y),
        read_weight(block, row, outputs.z),
        read_weight(block, row, outputs.w),
    );
}
