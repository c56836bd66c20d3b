//! Finds a model's files and checks them, without loading its weights.

pub(crate) mod config;
pub(crate) mod hub;
mod json;
pub(crate) mod layout;
mod tensors;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::kernel::Format;
use crate::text::{ChatTemplate, Tokenizer};
use crate::{Device, Message, Prompt};
use config::Config;
use hub::HubName;
pub(crate) use json::Json;
use layout::Layout;
use tensors::Stored;
pub(crate) use tensors::Tensors;

const CONFIG: &str = "config.json";
const GENERATION_CONFIG: &str = "generation_config.json";
const TOKENIZER: &str = "tokenizer.json";
const TOKENIZER_CONFIG: &str = "tokenizer_config.json";
const SPECIAL_TOKENS: &str = "special_tokens_map.json";
const CHAT_TEMPLATE: &str = "chat_template.jinja";
const OPTIONAL_FILES: [&str; 4] = [GENERATION_CONFIG, TOKENIZER_CONFIG, SPECIAL_TOKENS, CHAT_TEMPLATE];
const WEIGHTS: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";

/// A model on disk that has passed every check that needs no weights.
#[derive(Clone)]
pub struct Checkpoint {
    folder: PathBuf,
    hash: String,
    device: Device,
    pub(crate) hub_name: Option<HubName>,
    pub(crate) config: Config,
    pub(crate) layout: Layout,
    pub(crate) tensors: Tensors,
    /// The narrowest format that holds every matrix exactly.
    pub(crate) format: Format,
    pub(crate) tokenizer: Arc<Tokenizer>,
    pub(crate) template: Option<Arc<ChatTemplate>>,
}

impl Checkpoint {
    /// Opens a folder, or `owner/name[@revision]` on the hub, which is downloaded unless it is cached.
    /// It is for the device that [`Device::chosen`] gives.
    pub fn locate(name_or_folder: &str) -> Result<Self> {
        Self::locate_on(name_or_folder, Device::chosen()?)
    }

    /// As [`Self::locate`]. The engines, adapters and trainings that are made from it use `device`.
    pub fn locate_on(name_or_folder: &str, device: Device) -> Result<Self> {
        device.open()?;
        if Path::new(name_or_folder).is_dir() {
            return Self::open(name_or_folder.into(), None, device);
        }
        let name = HubName::parse(name_or_folder).ok_or_else(|| Error::Locate {
            name: name_or_folder.to_owned(),
            cause: "this is neither a folder nor a hub name of the form owner/name[@revision]".into(),
        })?;
        Self::open(name.download(device)?, Some(name), device)
    }

    /// Where it runs and trains.
    pub fn device(&self) -> Device {
        self.device
    }

    /// BLAKE3, in hex, over the weights, configs, tokenizer and chat template.
    pub fn content_hash(&self) -> &str {
        &self.hash
    }

    /// Whether [`Prompt::Chat`](crate::Prompt::Chat) can be used.
    pub fn has_chat_template(&self) -> bool {
        self.template.is_some()
    }

    /// Where the files are.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The most tokens that a prompt and its reply can have together.
    pub fn context_length(&self) -> usize {
        self.config.context
    }

    /// The number of blocks.
    pub fn layers(&self) -> usize {
        self.config.layers()
    }

    /// The width of the residual stream.
    pub fn width(&self) -> usize {
        self.config.width
    }

    /// The tokens of raw text, with any that the tokenizer puts before it.
    pub fn tokenize(&self, text: &str) -> Result<Vec<u32>> {
        self.tokenizer.encode_raw(text)
    }

    /// The prompt's tokens, and whether they end inside a think block.
    pub fn encode_prompt(&self, prompt: Prompt, thinking: Option<bool>) -> Result<(Vec<u32>, bool)> {
        let tokenizer = &self.tokenizer;
        match (prompt, &self.template) {
            (Prompt::Raw(_) | Prompt::Tokens(_), _) if thinking == Some(true) => {
                Err(Error::job("`thinking` needs a chat, not a raw prompt"))
            }
            (Prompt::Raw(text), _) => Ok((tokenizer.encode_raw(&text)?, false)),
            (Prompt::Tokens(tokens), _) => match tokens.iter().find(|&&token| token as usize >= self.config.vocabulary)
            {
                Some(token) => {
                    Err(Error::job(format!("there is no token {token}; the model has {}", self.config.vocabulary)))
                }
                None => Ok((tokens, false)),
            },
            (Prompt::Chat(_), None) => Err(Error::job("this model has no chat template, so it takes only raw prompts")),
            (Prompt::Chat(messages), Some(template)) => {
                let shield =
                    |m: &Message| Message { role: tokenizer.shield(&m.role), content: tokenizer.shield(&m.content) };
                let rendered = template.render(&messages.iter().map(shield).collect::<Vec<_>>(), thinking)?;
                Ok((tokenizer.encode_chat(&rendered.text)?, rendered.thinks))
            }
        }
    }

    fn open(folder: PathBuf, hub_name: Option<HubName>, device: Device) -> Result<Self> {
        let config_file = Json::read(&folder.join(CONFIG))?;
        let config = Config::parse(&config_file)?;
        let shards = shard_names(&folder)?;
        let tensors = Tensors::open(&folder, &shards)?;
        let layout = Layout::new(&config, tensors.stored.contains_key("lm_head.weight"));
        let format = narrowest_format(&tensors);
        spare_memory(&folder, &layout, format, device)?;
        check_tensors(&tensors, &layout)?;

        let mut tokenizer_config = Json::read_optional(&folder.join(TOKENIZER_CONFIG))?;
        for (name, token) in Json::read_optional(&folder.join(SPECIAL_TOKENS))?.fields {
            tokenizer_config.fields.entry(name).or_insert(token);
        }
        let mut ends = config_file.one_or_many("eos_token_id")?;
        ends.extend(Json::read_optional(&folder.join(GENERATION_CONFIG))?.one_or_many::<u32>("eos_token_id")?);
        let tokenizer = Arc::new(Tokenizer::load(&folder.join(TOKENIZER), &tokenizer_config, ends, config.vocabulary)?);
        let template = ChatTemplate::load(&folder.join(CHAT_TEMPLATE), &tokenizer_config)?.map(Arc::new);

        let optional = OPTIONAL_FILES.into_iter().filter(|file| folder.join(file).exists());
        let files = [CONFIG, TOKENIZER].into_iter().chain(optional).chain(shards.iter().map(String::as_str));
        let hash = hash_files(&folder, files)?;
        Ok(Self { folder, hash, device, hub_name, config, layout, tensors, format, tokenizer, template })
    }
}

impl std::fmt::Debug for Checkpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Checkpoint").field("folder", &self.folder).field("hash", &self.hash).finish_non_exhaustive()
    }
}

/// The files that hold the weights.
fn shard_names(folder: &Path) -> Result<Vec<String>> {
    if folder.join(WEIGHTS).exists() {
        return Ok(vec![WEIGHTS.to_owned()]);
    }
    if !folder.join(INDEX).exists() {
        return Err(Error::file(
            folder,
            format!("there is no {WEIGHTS} or {INDEX}; only safetensors weights are read"),
        ));
    }
    let index = Json::read(&folder.join(INDEX))?;
    let shards: BTreeSet<String> = index.need::<BTreeMap<String, String>>("weight_map")?.into_values().collect();
    match shards.iter().find(|shard| Path::new(shard).file_name() != Some(shard.as_ref())) {
        Some(shard) => Err(index.error(format!("shard `{shard}` is not a plain file name"))),
        None => Ok(shards.into_iter().collect()),
    }
}

fn weights(tensors: &Tensors) -> impl Iterator<Item = (&String, &Stored)> {
    tensors.stored.iter().filter(|(name, _)| !layout::is_buffer(name))
}

fn narrowest_format(tensors: &Tensors) -> Format {
    let mut matrices = weights(tensors).filter(|(_, tensor)| tensor.shape.len() > 1);
    if matrices.all(|(_, tensor)| tensor.dtype == safetensors::Dtype::BF16) { Format::Bf16 } else { Format::F32 }
}

/// Checks that the files hold the decoder's tensors and no others.
fn check_tensors(tensors: &Tensors, layout: &Layout) -> Result<()> {
    let expected: BTreeMap<_, _> = layout.tensors().into_iter().collect();
    expected.iter().try_for_each(|(name, shape)| tensors.check(name, shape, CONFIG))?;
    match weights(tensors).find(|(name, _)| !expected.contains_key(*name)) {
        Some((name, tensor)) => {
            Err(Error::file(&tensor.file, format!("tensor `{name}` has no place in the model of {CONFIG}")))
        }
        None => Ok(()),
    }
}

/// The bytes that stay free once the model is loaded. Refuses a model that does not fit.
pub(crate) fn spare_memory(folder: &Path, layout: &Layout, format: Format, device: Device) -> Result<u64> {
    device.spare_after(&format!("the model in {}", folder.display()), device.model_bytes(layout, format))
}

/// One hash over the names and contents of files.
pub(crate) fn hash_files<'a>(folder: &Path, files: impl IntoIterator<Item = &'a str>) -> Result<String> {
    let mut all = blake3::Hasher::new();
    for name in files {
        let path = folder.join(name);
        let hash = || Ok(blake3::Hasher::new().update_reader(std::fs::File::open(&path)?)?.finalize());
        all.update(name.as_bytes()).update(hash().map_err(|e: std::io::Error| Error::file(&path, e))?.as_bytes());
    }
    Ok(all.finalize().to_hex().to_string())
}
