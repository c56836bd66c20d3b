//! Reads the `config.json` of each family, from transformers 4 or 5, into the settings of the one decoder.

use super::json::Json;
use crate::decoder::Rope;
use crate::error::Result;

const FAMILIES: [&str; 6] = ["llama", "qwen2", "qwen3", "olmo2", "olmo3", "gptj"];
/// No real size comes near this, and products of two or three sizes below it cannot overflow.
const LARGEST_SIZE: usize = 1 << 20;

/// Where a block's norms sit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wiring {
    /// `x += f(norm(x))`, for attention and then a gated MLP.
    PreNorm,
    /// `x += norm(f(x))`, for attention and then a gated MLP.
    PostNorm,
    /// GPT-J: attention and a GELU MLP both read one layer norm.
    Parallel,
}

/// The span over which queries and keys are normalised.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum QkNorm {
    EachHead,
    AllHeads,
}

/// The settings of the decoder.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub vocabulary: usize,
    pub width: usize,
    pub mlp_width: usize,
    pub heads: usize,
    pub kv_heads: usize,
    pub head_width: usize,
    pub context: usize,
    pub epsilon: f32,
    pub wiring: Wiring,
    pub qk_norm: Option<QkNorm>,
    pub qkv_bias: bool,
    pub attention_out_bias: bool,
    pub mlp_bias: bool,
    pub tied_head: bool,
    /// For each block, its sliding window.
    pub windows: Vec<Option<usize>>,
    pub full_rope: Rope,
    pub sliding_rope: Rope,
}

impl Config {
    pub fn parse(json: &Json) -> Result<Self> {
        let family: String = json.need("model_type")?;
        if !FAMILIES.contains(&family.as_str()) {
            let known = FAMILIES.join(", ");
            return Err(json.error(format!("`model_type` = \"{family}\" is not implemented; these are: {known}")));
        }
        if let Some(key) = ["quantization_config", "auto_map"].into_iter().find(|key| json.value(key).is_some()) {
            return Err(json.unsupported(key));
        }
        let config = if family == "gptj" { Self::gptj(json)? } else { Self::llama_like(json, &family)? };
        if !config.heads.is_multiple_of(config.kv_heads) {
            return Err(json.error("`num_attention_heads` is not a multiple of `num_key_value_heads`"));
        }
        if [config.width, config.mlp_width, config.head_width].iter().any(|&size| size % 2 == 1 || size == 0) {
            return Err(json.error("odd hidden, intermediate or head sizes are not implemented"));
        }
        Ok(config)
    }

    pub fn layers(&self) -> usize {
        self.windows.len()
    }

    pub fn query_width(&self) -> usize {
        self.heads * self.head_width
    }

    pub fn kv_width(&self) -> usize {
        self.kv_heads * self.head_width
    }

    fn llama_like(json: &Json, family: &str) -> Result<Self> {
        require(json, "hidden_act", &["silu", "swish"])?;
        let (olmo, qwen) = (family.starts_with("olmo"), family.starts_with("qwen"));
        let (width, heads) = (size(json, "hidden_size", None)?, size(json, "num_attention_heads", None)?);
        let context = json.get("max_position_embeddings")?.unwrap_or(if qwen { 32768 } else { 2048 });
        let head_width = size(json, "head_dim", Some(if family == "qwen3" { 128 } else { width / heads }))?;
        let attention_bias = family != "qwen2" && json.flag("attention_bias")?;
        let (full_rope, sliding_rope) = ropes(json, family, head_width, context)?;
        Ok(Self {
            vocabulary: size(json, "vocab_size", None)?,
            width,
            mlp_width: size(json, "intermediate_size", None)?,
            heads,
            kv_heads: size(json, "num_key_value_heads", Some(heads))?,
            head_width,
            context,
            epsilon: json.get("rms_norm_eps")?.unwrap_or(if olmo { 1e-5 } else { 1e-6 }),
            wiring: if olmo { Wiring::PostNorm } else { Wiring::PreNorm },
            qk_norm: if olmo { Some(QkNorm::AllHeads) } else { (family == "qwen3").then_some(QkNorm::EachHead) },
            qkv_bias: attention_bias || family == "qwen2",
            attention_out_bias: attention_bias,
            mlp_bias: family == "llama" && json.flag("mlp_bias")?,
            tied_head: json.flag("tie_word_embeddings")?,
            windows: windows(json, family)?,
            full_rope,
            sliding_rope,
        })
    }

    fn gptj(json: &Json) -> Result<Self> {
        require(json, "activation_function", &["gelu_new", "gelu_pytorch_tanh"])?;
        let (width, heads) = (size(json, "n_embd", None)?, size(json, "n_head", None)?);
        let rotated = size(json, "rotary_dim", None)?;
        if rotated > width / heads || rotated % 2 == 1 {
            return Err(json.unsupported("rotary_dim"));
        }
        let rope = Rope::interleaved(rotated);
        Ok(Self {
            vocabulary: size(json, "vocab_size", None)?,
            width,
            mlp_width: size(json, "n_inner", Some(4 * width))?,
            heads,
            kv_heads: heads,
            head_width: width / heads,
            context: json.get("n_positions")?.unwrap_or(2048),
            epsilon: json.get("layer_norm_epsilon")?.unwrap_or(1e-5),
            wiring: Wiring::Parallel,
            qk_norm: None,
            qkv_bias: false,
            attention_out_bias: false,
            mlp_bias: true,
            tied_head: json.flag("tie_word_embeddings")?,
            windows: vec![None; size(json, "n_layer", None)?],
            full_rope: rope.clone(),
            sliding_rope: rope,
        })
    }
}

fn size(json: &Json, key: &str, default: Option<usize>) -> Result<usize> {
    let size = json.get(key)?.or(default).map_or_else(|| json.need(key), Ok)?;
    if (1..=LARGEST_SIZE).contains(&size) { Ok(size) } else { Err(json.unsupported(key)) }
}

/// Refuses a setting that is given and is none of `allowed`.
fn require(json: &Json, key: &str, allowed: &[&str]) -> Result<()> {
    match json.get::<String>(key)? {
        Some(value) if !allowed.contains(&value.as_str()) => Err(json.unsupported(key)),
        _ => Ok(()),
    }
}

fn windows(json: &Json, family: &str) -> Result<Vec<Option<usize>>> {
    let layers = size(json, "num_hidden_layers", None)?;
    let slides = family == "olmo3" || family.starts_with("qwen") && json.flag("use_sliding_window")?;
    let switched_off = json.fields.get("sliding_window").is_some_and(|window| window.is_null());
    let window = if slides && !switched_off { Some(size(json, "sliding_window", Some(4096))?) } else { None };
    let Some(types) = json.get::<Vec<String>>("layer_types")? else {
        let first = json.get("max_window_layers")?.unwrap_or(28);
        let is_sliding = |layer: usize| if family == "olmo3" { layer % 4 != 3 } else { layer >= first };
        if family == "olmo3" && switched_off {
            return Err(json.unsupported("sliding_window"));
        }
        return Ok((0..layers).map(|layer| window.filter(|_| is_sliding(layer))).collect());
    };
    if types.len() != layers {
        return Err(json.error(format!("`layer_types` lists {} blocks, not {layers}", types.len())));
    }
    let of_type = |kind: &String| match kind.as_str() {
        "full_attention" => Ok(None),
        "sliding_attention" if window.is_some() => Ok(window),
        _ => Err(json.error(format!("`layer_types`: \"{kind}\" is not implemented with these settings"))),
    };
    types.iter().map(of_type).collect()
}

/// The rotations of the full and the sliding blocks.
fn ropes(json: &Json, family: &str, head_width: usize, context: usize) -> Result<(Rope, Rope)> {
    let parameters = match json.object("rope_scaling")? {
        None => json.object("rope_parameters")?,
        given => given,
    };
    let theta = json.get("rope_theta")?.unwrap_or(if family == "olmo3" { 500_000.0 } else { 10_000.0 });
    let whole_head = |json: &Json| match json.get::<f64>("partial_rotary_factor")? {
        Some(factor) if factor != 1.0 => Err(json.unsupported("partial_rotary_factor")),
        _ => Ok(()),
    };
    whole_head(json)?;
    let plain = |theta| Rope::halves(head_width, theta);
    let theta_of = |parameters: &Json| parameters.get("rope_theta").map(|given| given.unwrap_or(theta));
    let scaled = |parameters: Option<Json>| {
        let Some(parameters) = parameters else { return Ok(plain(theta)) };
        whole_head(&parameters)?;
        let theta = theta_of(&parameters)?;
        let original = json.get("original_max_position_embeddings")?;
        let original = original.or(parameters.get("original_max_position_embeddings")?).unwrap_or(context as f64);
        let key = if parameters.value("rope_type").is_some() { "rope_type" } else { "type" };
        match parameters.get::<String>(key)?.as_deref() {
            None | Some("default") => Ok(plain(theta)),
            Some("llama3") => plain(theta).llama3(&parameters, original),
            Some("yarn") => plain(theta).yarn(&parameters, theta, original),
            Some(_) => Err(parameters.unsupported(key)),
        }
    };
    match parameters {
        Some(nested) if nested.fields.values().any(|value| value.is_object()) => {
            Ok((scaled(nested.object("full_attention")?)?, scaled(nested.object("sliding_attention")?)?))
        }
        // OLMo-3 stretches only its full blocks.
        Some(flat) if family == "olmo3" => Ok((scaled(Some(flat.clone()))?, plain(theta_of(&flat)?))),
        flat => scaled(flat).map(|rope| (rope.clone(), rope)),
    }
}
