// A convolution as a tiled matrix product, whose left factor is gathered from images. A tap is a kernel row, a
// kernel column and a channel.
//
//   forward or input gradient    result[pixel, n] = Σ_tap patch[pixel, tap] · matrix[tap, n]
//   weight gradient              result[split, tap, n] = Σ_pixel patch[pixel, tap] · matrix[pixel, n]
//
// One further tap is always 1. It gives the gradient of the bias.

struct Arguments {
    // Of the result, and of the summed axis.
    row_count: u32,
    column_count: u32,
    term_count: u32,
    terms_per_split: u32,
    split_count: u32,
    // The pixels that have a patch.
    pixel_count: u32,
    height: u32,
    width: u32,
    // The images that patches are gathered from, at (scale · pixel + direction · tap + shift) / divisor.
    source_offset: u32,
    source_height: i32,
    source_width: i32,
    source_channels: u32,
    kernel_side: u32,
    scale: i32,
    direction: i32,
    shift: i32,
    divisor: i32,
    result_offset: u32,
    is_accumulating: u32,
}

@group(0) @binding(0) var<storage, read> arguments: Arguments;
@group(0) @binding(1) var<storage, read> source: array<f32>;
@group(0) @binding(2) var<storage, read> matrix: array<f32>;
@group(0) @binding(3) var<storage, read_write> result: array<f32>;

// A tile is 128 rows by 64 columns, over 16 terms at a time. A thread has 8 × 4 of its results.
const TERM_BLOCK = 16u;
const LEFT_STRIDE = 33u;
var<workgroup> left: array<vec4f, TERM_BLOCK * LEFT_STRIDE>;
var<workgroup> right: array<vec4f, TERM_BLOCK * 16u>;

// Four pixels or four taps. The sum of a pixel and a tap is a position in the source.
struct Positions {
    rows: vec4i,
    columns: vec4i,
    offsets: vec4u,
    is_valid: vec4<bool>,
    // The value where a position is not valid. For a pixel and a tap it is the product.
    fill: vec4f,
}

fn locate_pixels(indices: vec4u, end: u32) -> Positions {
    let lines = indices / arguments.width;
    let images = lines / arguments.height;
    let image_size = u32(arguments.source_height * arguments.source_width) * arguments.source_channels;
    let is_valid = indices < vec4u(end);
    return Positions(
        vec4i(lines - images * arguments.height) * arguments.scale + arguments.shift,
        vec4i(indices - lines * arguments.width) * arguments.scale + arguments.shift,
        arguments.source_offset + images * image_size,
        is_valid,
        select(vec4f(), vec4f(1.0), is_valid),
    );
}

fn locate_taps(indices: vec4u) -> Positions {
    let tap_count = arguments.kernel_side * arguments.kernel_side * arguments.source_channels;
    let cells = indices / arguments.source_channels;
    let rows = cells / arguments.kernel_side;
    return Positions(
        vec4i(rows) * arguments.direction,
        vec4i(cells - rows * arguments.kernel_side) * arguments.direction,
        indices - cells * arguments.source_channels,
        indices < vec4u(tap_count),
        select(vec4f(), vec4f(1.0), indices == vec4u(tap_count)),
    );
}

fn gather(pixels: Positions, taps: Positions) -> vec4f {
    var rows = pixels.rows + taps.rows;
    var columns = pixels.columns + taps.columns;
    var is_inside = pixels.is_valid & taps.is_valid & (rows >= vec4i()) & (columns >= vec4i());
    if arguments.divisor > 1 {
        is_inside &= (abs(rows) % arguments.divisor == vec4i()) & (abs(columns) % arguments.divisor == vec4i());
        rows /= arguments.divisor;
        columns /= arguments.divisor;
    }
    is_inside &= (rows < vec4i(arguments.source_height)) & (columns < vec4i(arguments.source_width));
    let cells = vec4u(rows * arguments.source_width + columns);
    let indices = select(vec4u(), pixels.offsets + cells * arguments.source_channels + taps.offsets, is_inside);
    let values = vec4f(source[indices.x], source[indices.y], source[indices.z], source[indices.w]);
    return select(pixels.fill * taps.fill, values, is_inside);
}

fn locate_rows(first: u32) -> Positions {
    let indices = first + vec4u(0u, 1u, 2u, 3u);
    if IS_WEIGHT_GRADIENT {
        return locate_taps(indices);
    }
    return locate_pixels(indices, arguments.pixel_count);
}

fn load_left(rows: Positions, term: u32, end: u32) -> vec4f {
    if IS_WEIGHT_GRADIENT {
        return gather(locate_pixels(vec4u(term), end), rows);
    }
    return gather(rows, locate_taps(vec4u(term)));
}

fn load_right(term: u32, end: u32, columns: vec4u) -> vec4f {
    let indices = min(term, end - 1u) * arguments.column_count + min(columns, vec4u(arguments.column_count - 1u));
    return select(vec4f(), vec4f(matrix[indices.x], matrix[indices.y], matrix[indices.z], matrix[indices.w]), term < end);
}

fn store_result(index: u32, value: f32) {
    if arguments.is_accumulating == 1u {
        result[index] += value;
    } else {
        result[index] = value;
    }
}

fn store_row(first: u32, row: u32, columns: vec4u, values: vec4f) {
    let indices = first + row * arguments.column_count + columns;
    let is_inside = (columns < vec4u(arguments.column_count)) & vec4(row < arguments.row_count);
    if is_inside.x { store_result(indices.x, values.x); }
    if is_inside.y { store_result(indices.y, values.y); }
    if is_inside.z { store_result(indices.z, values.z); }
    if is_inside.w { store_result(indices.w, values.w); }
}

fn store_rows(first: u32, row: u32, columns: vec4u, values: mat4x4f) {
    store_row(first, row, columns, values[0]);
    store_row(first, row + 1u, columns, values[1]);
    store_row(first, row + 2u, columns, values[2]);
    store_row(first, row + 3u, columns, values[3]);
}

fn add_outer_product(sums: mat4x4f, a: vec4f, b: vec4f) -> mat4x4f {
    return mat4x4f(fma(a.xxxx, b, sums[0]), fma(a.yyyy, b, sums[1]), fma(a.zzzz, b, sums[2]), fma(a.wwww, b, sums[3]));
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let column_tiles = (arguments.column_count + 63u) / 64u;
    let row_tiles = (arguments.row_count + 127u) / 128u;
    let group = get_group_index(id);
    let split = group / (column_tiles * row_tiles);
    if split >= arguments.split_count {
        return;
    }
    let first_row = group / column_tiles % row_tiles * 128u;
    let start = split * arguments.terms_per_split;
    let end = min(start + arguments.terms_per_split, arguments.term_count);
    // A thread's columns are 16 apart, so that adjacent threads read and write adjacent numbers.
    let thread_row = thread / 16u;
    let thread_column = thread % 16u;
    let columns = group % column_tiles * 64u + thread_column + vec4u(0u, 16u, 32u, 48u);

    // Each thread gathers two vectors of four rows. Adjacent threads take adjacent channels.
    let terms = select(vec2u(thread_column), thread / 32u + vec2u(0u, 8u), IS_WEIGHT_GRADIENT);
    let vectors = select(thread_row + vec2u(0u, 16u), vec2u(thread % 32u), IS_WEIGHT_GRADIENT);
    let first_rows = locate_rows(first_row + 4u * vectors.x);
    let second_rows = locate_rows(first_row + 4u * vectors.y);

    var first_sums = mat4x4f();
    var second_sums = mat4x4f();
    for (var block = start; block < end; block += TERM_BLOCK) {
        let first_left = load_left(first_rows, block + terms.x, end);
        let second_left = load_left(second_rows, block + terms.y, end);
        let next_right = load_right(block + thread_row, end, columns);
        workgroupBarrier();
        left[terms.x * LEFT_STRIDE + vectors.x] = first_left;
        left[terms.y * LEFT_STRIDE + vectors.y] = second_left;
        right[thread] = next_right;
        workgroupBarrier();
        for (var term = 0u; term < TERM_BLOCK; term++) {
            let b = right[term * 16u + thread_column];
            first_sums = add_outer_product(first_sums, left[term * LEFT_STRIDE + thread_row], b);
            second_sums = add_outer_product(second_sums, left[term * LEFT_STRIDE + thread_row + 16u], b);
        }
    }
    let first = arguments.result_offset + split * arguments.row_count * arguments.column_count;
    store_rows(first, first_row + 4u * thread_row, columns, first_sums);
    store_rows(first, first_row + 4u * thread_row + 64u, columns, second_sums);
}
