// One workgroup sums δ xᵀ for one tile over one part of the terms. A thread has 4 × 4 entries, eight apart.

@group(0) @binding(2) var<storage, read> tape: array<vec4f>;
@group(0) @binding(3) var<storage, read_write> partial_sums: array<f32>;

fn read_tape(indices: vec4u) -> mat4x4f {
    return mat4x4f(tape[indices.x], tape[indices.y], tape[indices.z], tape[indices.w]);
}

fn write_sums(first: u32, sums: vec4f) {
    partial_sums[first] = sums.x;
    partial_sums[first + 8u] = sums.y;
    partial_sums[first + 16u] = sums.z;
    partial_sums[first + 24u] = sums.w;
}

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = get_group_index(id);
    let split = group / arguments.tile_count;
    if split >= arguments.split_count {
        return;
    }
    let tile = read_tile(group % arguments.tile_count);
    let row = thread / 8u;
    let column = thread % 8u;
    let offsets = vec4u(0u, 8u, 16u, 24u);
    let outputs = min(tile.first_output + row + offsets, vec4u(tile.output_count - 1u));
    let inputs = min(tile.first_input + column + offsets, vec4u(max(tile.input_count, 1u) - 1u));
    let term_count = tile.use_count * arguments.record_count;
    let part_size = (term_count + arguments.split_count - 1u) / arguments.split_count;
    var sums = mat4x4f();
    var bias_sums = vec4f();
    for (var term = split * part_size; term < min((split + 1u) * part_size, term_count); term++) {
        let layer_use = table[tile.first_use + term / arguments.record_count];
        let record = term % arguments.record_count * arguments.tape_width;
        let deltas = read_tape(record + layer_use.x + outputs);
        let x = read_tape(record + layer_use.y + inputs);
        sums += mat4x4f(deltas[0] * x, deltas[1] * x, deltas[2] * x, deltas[3] * x);
        bias_sums += vec4f(f32(layer_use.z)) * deltas;
    }
    let first = group * TILE_SIZE + row * TILE_SIDE + column;
    write_sums(first, sums[0]);
    write_sums(first + 8u * TILE_SIDE, sums[1]);
    write_sums(first + 16u * TILE_SIDE, sums[2]);
    write_sums(first + 24u * TILE_SIDE, sums[3]);
    if column == 0u {
        write_sums(group * TILE_SIZE + TILE_SIDE * TILE_SIDE + row, bias_sums);
    }
}
