//! The WGSL sources. Each shader's first binding is its `Arguments`, and `common.wgsl` precedes it.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

/// The threads and the memory of a fused shader's workgroup.
#[derive(Clone, Copy)]
pub(super) struct Workgroup {
    pub lane_count: usize,
    pub warp_count: usize,
    /// The words of its workspace in workgroup memory. With none, the workspace is in global memory.
    pub memory_size: Option<usize>,
}

/// The key of a pipeline.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Shader {
    AddWeightGradient,
    Adam,
    Convolution { is_weight_gradient: bool },
    Copy,
    Fused(GeneratedSource),
    Gather,
    GroupNorm,
    PackWeights,
    Reduce,
    Resample,
    WeightGradient,
}

/// Source text with its hash, so that a launch does not hash it again.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct GeneratedSource {
    hash: u64,
    text: Arc<String>,
}

impl Hash for GeneratedSource {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.hash.hash(state);
    }
}

impl Shader {
    /// The threads of a workgroup, in every shader that does not state another number.
    pub const WORKGROUP_SIZE: usize = 256;

    /// The workgroups that have one thread for each item.
    pub fn count_workgroups(item_count: usize) -> usize {
        item_count.div_ceil(Self::WORKGROUP_SIZE)
    }

    /// A program's shader, with these `cases` of elementwise code.
    pub(super) fn create_fused(workgroup: Workgroup, cases: &str) -> Self {
        let Workgroup { lane_count, warp_count, memory_size } = workgroup;
        let is_global = memory_size.is_none();
        let workspace = match memory_size {
            None => "@group(0) @binding(6) var<storage, read_write> workspace: array<vec4f>;".to_owned(),
            Some(size) => format!("var<workgroup> workspace: array<vec4f, {}>;", size / 4),
        };
        let text = format!(
            "const LANE_COUNT = {lane_count}u;\nconst WARP_COUNT = {warp_count}u;\nconst IS_GLOBAL = {is_global};\n\
             {workspace}\n{}",
            include_str!("fused.wgsl").replace("// CASES", cases)
        );
        Self::Fused(GeneratedSource { hash: foldhash::fast::FixedState::default().hash_one(&text), text: text.into() })
    }

    pub(super) fn get_source(&self) -> String {
        let convolution = include_str!("image/convolution.wgsl");
        let body = match self {
            Self::AddWeightGradient => {
                concat!(include_str!("weight_tiles.wgsl"), include_str!("add_weight_gradient.wgsl"))
            }
            Self::Adam => include_str!("adam.wgsl"),
            Self::Convolution { is_weight_gradient } => {
                &format!("const IS_WEIGHT_GRADIENT = {is_weight_gradient};\n{convolution}")
            }
            Self::Copy => include_str!("copy.wgsl"),
            Self::Fused(source) => &source.text,
            Self::Gather => include_str!("gather.wgsl"),
            Self::GroupNorm => include_str!("image/group_norm.wgsl"),
            Self::PackWeights => include_str!("pack_weights.wgsl"),
            Self::Reduce => include_str!("reduce.wgsl"),
            Self::Resample => include_str!("image/resample.wgsl"),
            Self::WeightGradient => concat!(include_str!("weight_tiles.wgsl"), include_str!("weight_gradient.wgsl")),
        };
        [include_str!("common.wgsl"), body].concat()
    }
}
