// Adds the partial sums of each tile, in order, to the flat gradient.

@group(0) @binding(2) var<storage, read> partial_sums: array<f32>;
@group(0) @binding(3) var<storage, read_write> gradient: array<f32>;

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let index = get_group_index(id) * WORKGROUP_SIZE + thread;
    let size = arguments.tile_count * TILE_SIZE;
    if index >= size {
        return;
    }
    let tile = read_tile(index / TILE_SIZE);
    let row = index % TILE_SIZE / TILE_SIDE;
    let column = index % TILE_SIDE;
    let is_bias = row == TILE_SIDE;
    let output = tile.first_output + select(row, column, is_bias);
    let input = tile.first_input + column;
    if output >= tile.output_count || select(input >= tile.input_count, !tile.has_bias, is_bias) {
        return;
    }
    var sum = 0.0;
    for (var split = 0u; split < arguments.split_count; split++) {
        sum += partial_sums[split * size + index];
    }
    let weight = select(output * tile.input_count + input, tile.output_count * tile.input_count + output, is_bias);
    gradient[arguments.weights_offset + tile.offset + weight] += arguments.factor * sum;
}
