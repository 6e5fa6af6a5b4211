// The frame of a program's shader: see `fused/schedule.rs`. Each `vec4f` holds one entry of four rows.

struct Arguments {
    first_tile: u32,
    // log₂ of the quads in a tile.
    quad_shift: u32,
    quad_count: u32,
    row_count: u32,
    // Rows for each index of the outer axis.
    inner_count: u32,
    step_count: u32,
    is_reversed: u32,
    // The rounds of one step.
    first_round: u32,
    end_round: u32,
    // The first round that may read the tape.
    first_backward_round: u32,
    // The part of all steps that this dispatch runs.
    start_round: u32,
    start_iteration: u32,
    round_count: u32,
    first_key: u32,
    second_key: u32,
    tape_width: u32,
    // The size of a tile's workspace, if it is in global memory.
    workspace_stride: u32,
    scalars_offset: u32,
    // Four words for each port, then the scalar arguments.
    words: array<u32>,
}

struct Instruction {
    // The kind with its option above bit 4, the first item, the end of the items, and the result's index.
    header: vec4u,
    operands: vec4u,
    extra: vec4u,
}

@group(0) @binding(0) var<storage, read> arguments: Arguments;
@group(0) @binding(1) var<storage, read> instructions: array<Instruction>;
@group(0) @binding(2) var<storage, read> weights: array<vec4f>;
@group(0) @binding(3) var<storage, read> inputs: array<f32>;
@group(0) @binding(4) var<storage, read_write> outputs: array<f32>;
@group(0) @binding(5) var<storage, read_write> tape: array<vec4f>;

// A thread works on one quad throughout. Rows past the end repeat the last row.
var<private> quad_shift: u32;
var<private> workspace_base: u32;
var<private> rows: vec4u;
var<private> outer_indices: vec4u;
var<private> inner_indices: vec4u;
var<private> is_valid: vec4<bool>;
var<private> scalars_offset: u32;
var<private> current_step: u32;
var<private> tape_base: u32;

fn read_entry(index: u32) -> vec4f {
    return workspace[workspace_base + (index << quad_shift)];
}

fn write_entry(index: u32, value: vec4f) {
    workspace[workspace_base + (index << quad_shift)] = value;
}

fn read_scalar(index: u32) -> f32 {
    return bitcast<f32>(arguments.words[scalars_offset + index]);
}

fn read_coefficients(index: u32) -> vec2f {
    return vec2f(read_scalar(index), read_scalar(index + 1u));
}

fn locate_port(port: u32) -> vec4u {
    let first = 4u * port;
    return arguments.words[first] + current_step * arguments.words[first + 3u]
        + outer_indices * arguments.words[first + 1u] + inner_indices * arguments.words[first + 2u];
}

struct Block {
    a: vec4u,
    b: vec4u,
}

fn mix_block(block: Block, rotation: u32) -> Block {
    let a = block.a + block.b;
    return Block(a, ((block.b << vec4u(rotation)) | (block.b >> vec4u(32u - rotation))) ^ a);
}

fn run_rounds(block: Block, rotations: vec4u, first_key: u32, second_key: u32) -> Block {
    let mixed = mix_block(mix_block(mix_block(mix_block(block, rotations.x), rotations.y), rotations.z), rotations.w);
    return Block(mixed.a + first_key, mixed.b + second_key);
}

// Threefry-2×32 with 20 rounds, as in `ir/noise.rs`.
fn encrypt(k0: u32, k1: u32, a: vec4u, b: vec4u) -> Block {
    let k2 = k0 ^ k1 ^ 0x1bd11bdau;
    let odd = vec4u(13u, 15u, 26u, 6u);
    let even = vec4u(17u, 29u, 16u, 24u);
    var block = run_rounds(Block(a + k0, b + k1), odd, k1, k2 + 1u);
    block = run_rounds(block, even, k2, k0 + 2u);
    block = run_rounds(block, odd, k0, k1 + 3u);
    block = run_rounds(block, even, k1, k2 + 4u);
    return run_rounds(block, odd, k2, k0 + 5u);
}

fn sample_noise(node: u32, entry: u32, width: u32) -> vec4f {
    let key = encrypt(arguments.first_key, arguments.second_key, vec4u(current_step), vec4u(node));
    let half_width = (width + 1u) / 2u;
    let is_cosine = entry < half_width;
    let bits = encrypt(key.a.x, key.b.x, rows, vec4u(select(entry - half_width, entry, is_cosine)));
    let unit = 1.0 / 2147483648.0;
    let radius = sqrt(-2.0 * logarithm((vec4f(bits.a >> vec4u(1u)) + 0.5) * unit));
    return radius * shifted_sine(vec4f(bitcast<vec4i>(bits.b)) * (unit * PI), select(0.0, 0.5, is_cosine));
}

fn evaluate_case(index: u32, x0: vec4f, x1: vec4f, x2: vec4f, x3: vec4f, c0: vec2f, c1: vec2f, c2: vec2f) -> vec4f {
    var result: vec4f;
    // CASES
    return result;
}

// The items of one thread.
struct Items {
    first: u32,
    end: u32,
    stride: u32,
}

fn run_elementwise(instruction: Instruction, items: Items) {
    let flags = instruction.extra.w;
    let operand_count = (flags >> 4u) & 15u;
    let strides = ~(vec4u(flags) >> vec4u(0u, 1u, 2u, 3u)) & vec4u(1u);
    var c0: vec2f;
    var c1: vec2f;
    var c2: vec2f;
    if flags >> 8u > 0u {
        c0 = read_coefficients(instruction.extra.x);
        c1 = read_coefficients(instruction.extra.y);
        c2 = read_coefficients(instruction.extra.z);
    }
    for (var entry = items.first; entry < items.end; entry += items.stride) {
        let indices = instruction.operands + entry * strides;
        let x0 = read_entry(indices.x);
        var x1: vec4f;
        var x2: vec4f;
        var x3: vec4f;
        if operand_count > 1u {
            x1 = read_entry(indices.y);
        }
        if operand_count > 2u {
            x2 = read_entry(indices.z);
            x3 = read_entry(indices.w);
        }
        write_entry(instruction.header.w + entry, evaluate_case(instruction.header.x >> 4u, x0, x1, x2, x3, c0, c1, c2));
    }
}

// An item is four outputs, a quarter of the width apart, over one part of the inputs.
fn run_product(instruction: Instruction, items: Items) {
    let x = instruction.operands.x;
    let input_width = instruction.operands.z;
    let output_width = instruction.operands.w;
    let split_length = instruction.extra.x;
    let stride = (output_width + 3u) / 4u;
    let last = x + input_width - 1u;
    for (var item = items.first; item < items.end; item += items.stride) {
        let split = item / stride;
        let output = item - split * stride;
        let column = instruction.operands.y + output;
        let bias = select(vec4f(), weights[column], split == 0u);
        var y0 = bias.xxxx;
        var y1 = bias.yyyy;
        var y2 = bias.zzzz;
        var y3 = bias.wwww;
        let end = min((split + 1u) * split_length, input_width);
        for (var input = split * split_length; input < end; input += 8u) {
            // Rows past the last input are zero.
            let w = column + (input + 1u) * stride;
            let low = mat4x4f(weights[w], weights[w + stride], weights[w + 2u * stride], weights[w + 3u * stride]);
            let high = mat4x4f(
                weights[w + 4u * stride], weights[w + 5u * stride], weights[w + 6u * stride], weights[w + 7u * stride]
            );
            let low_indices = min(x + input + vec4u(0u, 1u, 2u, 3u), vec4u(last));
            let high_indices = min(x + input + vec4u(4u, 5u, 6u, 7u), vec4u(last));
            let low_inputs = read_entries(low_indices);
            let high_inputs = read_entries(high_indices);
            y0 = accumulate(accumulate(y0, low_inputs, transpose(low)[0]), high_inputs, transpose(high)[0]);
            y1 = accumulate(accumulate(y1, low_inputs, transpose(low)[1]), high_inputs, transpose(high)[1]);
            y2 = accumulate(accumulate(y2, low_inputs, transpose(low)[2]), high_inputs, transpose(high)[2]);
            y3 = accumulate(accumulate(y3, low_inputs, transpose(low)[3]), high_inputs, transpose(high)[3]);
        }
        let result = instruction.header.w + split * output_width + output;
        write_entry(result, y0);
        if output + stride < output_width {
            write_entry(result + stride, y1);
        }
        if output + 2u * stride < output_width {
            write_entry(result + 2u * stride, y2);
        }
        if output + 3u * stride < output_width {
            write_entry(result + 3u * stride, y3);
        }
    }
}

fn read_entries(indices: vec4u) -> mat4x4f {
    return mat4x4f(read_entry(indices.x), read_entry(indices.y), read_entry(indices.z), read_entry(indices.w));
}

fn accumulate(sum: vec4f, x: mat4x4f, w: vec4f) -> vec4f {
    return fma(x[3], w.wwww, fma(x[2], w.zzzz, fma(x[1], w.yyyy, fma(x[0], w.xxxx, sum))));
}

fn run_fold(instruction: Instruction, items: Items) {
    let end = instruction.operands.x + instruction.operands.y;
    let width = instruction.operands.z;
    for (var entry = items.first; entry < items.end; entry += items.stride) {
        var sum = vec4f();
        for (var index = instruction.operands.x + entry; index < end; index += 4u * width) {
            let indices = index + width * vec4u(0u, 1u, 2u, 3u);
            let x = read_entries(min(indices, vec4u(end - 1u)));
            sum += (x[0] + select(vec4f(), x[1], indices.y < end))
                + (select(vec4f(), x[2], indices.z < end) + select(vec4f(), x[3], indices.w < end));
        }
        write_entry(instruction.header.w + entry, sum);
    }
}

fn run_load(instruction: Instruction, items: Items) {
    let index = instruction.operands.x;
    for (var entry = items.first; entry < items.end; entry += items.stride) {
        var value = vec4f(bitcast<f32>(index));
        switch instruction.header.x >> 4u {
            case 0u: { value = tape[tape_base + index + entry]; }
            case 1u: {
                let indices = locate_port(index) + entry;
                value = vec4f(inputs[indices.x], inputs[indices.y], inputs[indices.z], inputs[indices.w]);
            }
            case 2u: { value = vec4f(read_scalar(index + entry)); }
            case 3u: { value = sample_noise(index, entry, instruction.operands.y); }
            default: {}
        }
        write_entry(instruction.header.w + entry, select(vec4f(), value, is_valid | vec4(instruction.operands.z == 0u)));
    }
}

fn run_store(instruction: Instruction, items: Items) {
    for (var entry = items.first; entry < items.end; entry += items.stride) {
        let value = read_entry(instruction.operands.x + entry);
        if instruction.header.x >> 4u == 0u {
            tape[tape_base + instruction.operands.y + entry] = value;
        } else {
            let indices = locate_port(instruction.operands.y) + entry;
            if is_valid.x { outputs[indices.x] = value.x; }
            if is_valid.y { outputs[indices.y] = value.y; }
            if is_valid.z { outputs[indices.z] = value.z; }
            if is_valid.w { outputs[indices.w] = value.w; }
        }
    }
}

@compute @workgroup_size(LANE_COUNT * WARP_COUNT)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = get_group_index(id);
    let warp = thread / LANE_COUNT;
    let lane = thread % LANE_COUNT;
    quad_shift = arguments.quad_shift;
    let quad_in_tile = lane & ((1u << quad_shift) - 1u);
    let first_quad = (arguments.first_tile + group) << quad_shift;
    let quad = first_quad + quad_in_tile;
    workspace_base = group * arguments.workspace_stride + quad_in_tile;
    scalars_offset = arguments.scalars_offset;
    rows = 4u * quad + vec4u(0u, 1u, 2u, 3u);
    is_valid = rows < vec4u(arguments.row_count);
    rows = min(rows, vec4u(arguments.row_count - 1u));
    outer_indices = rows / arguments.inner_count;
    inner_indices = rows - outer_indices * arguments.inner_count;

    let first_round = arguments.first_round;
    let end_round = arguments.end_round;
    let first_backward_round = arguments.first_backward_round;
    let is_reversed = arguments.is_reversed == 1u;
    let first_step = select(0u, arguments.step_count - 1u, is_reversed);
    let step_stride = select(1u, 0xffffffffu, is_reversed);
    let tape_stride = arguments.quad_count * arguments.tape_width;
    current_step = first_step + arguments.start_iteration * step_stride;
    tape_base = current_step * tape_stride + quad * arguments.tape_width;
    var round_index = arguments.start_round;
    var next_instruction = instructions[round_index * WARP_COUNT + warp];
    for (var remaining = select(0u, arguments.round_count, first_quad < arguments.quad_count); remaining > 0u; remaining--) {
        let instruction = next_instruction;
        let is_last_round = round_index + 1u == end_round;
        round_index = select(round_index + 1u, first_round, is_last_round);
        next_instruction = instructions[round_index * WARP_COUNT + warp];
        let items = Items(instruction.header.y + (lane >> quad_shift), instruction.header.z, LANE_COUNT >> quad_shift);
        switch instruction.header.x & 15u {
            case 1u: { run_elementwise(instruction, items); }
            case 2u: { run_product(instruction, items); }
            case 3u: { run_fold(instruction, items); }
            case 4u: {
                if instruction.operands.w == 0u || current_step == first_step {
                    run_load(instruction, items);
                }
            }
            case 5u: { run_store(instruction, items); }
            default: {}
        }
        if is_last_round {
            current_step += step_stride;
            tape_base += step_stride * tape_stride;
        }
        if IS_GLOBAL || (round_index == first_backward_round && !is_last_round) {
            storageBarrier();
        }
        workgroupBarrier();
    }
}
