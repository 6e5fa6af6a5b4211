// The tables of the two shaders that find the weights' gradient: see `fused/layers.rs`.

const TILE_SIDE = 32u;
const TILE_SIZE = TILE_SIDE * (TILE_SIDE + 1u);

struct Arguments {
    tile_count: u32,
    split_count: u32,
    tape_width: u32,
    record_count: u32,
    weights_offset: u32,
    factor: f32,
}

// 32 outputs by 32 inputs of a layer.
struct Tile {
    first_use: u32,
    use_count: u32,
    first_output: u32,
    first_input: u32,
    offset: u32,
    output_count: u32,
    input_count: u32,
    has_bias: bool,
}

@group(0) @binding(0) var<storage, read> arguments: Arguments;
// Two vectors for each tile, then one for each use: the tape offsets of δ and x, and whether it adds the bias.
@group(0) @binding(1) var<storage, read> table: array<vec4u>;

fn read_tile(index: u32) -> Tile {
    let a = table[2u * index];
    let b = table[2u * index + 1u];
    return Tile(2u * arguments.tile_count + a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w == 1u);
}
