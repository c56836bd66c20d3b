//! Reads safetensors files one tensor at a time, so that loading never holds a second copy of a model.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use half::{bf16, f16};
use safetensors::Dtype;
use safetensors::tensor::Metadata;

use crate::error::{Error, Result};
use crate::kernel::Format;

/// The limit that the format itself sets.
const LARGEST_HEADER: u64 = 100_000_000;

/// A tensor in a file.
#[derive(Clone)]
pub struct Stored {
    pub file: PathBuf,
    pub shape: Vec<usize>,
    pub dtype: Dtype,
    start: u64,
}

/// The tensors of one or more files, by name.
#[derive(Clone)]
pub struct Tensors {
    folder: PathBuf,
    pub stored: BTreeMap<String, Stored>,
}

impl Tensors {
    /// Reads only the headers.
    pub fn open(folder: &Path, files: &[String]) -> Result<Self> {
        let mut stored = BTreeMap::new();
        for file in files.iter().map(|name| folder.join(name)) {
            let (data_start, header) = read_header(&file).map_err(|e| Error::file(&file, e))?;
            for (name, info) in header.tensors() {
                let start = data_start + info.data_offsets.0 as u64;
                let tensor = Stored { file: file.clone(), shape: info.shape.clone(), dtype: info.dtype, start };
                if stored.insert(name.clone(), tensor).is_some() {
                    return Err(Error::file(&file, format!("tensor `{name}` is also in another file")));
                }
            }
        }
        Ok(Self { folder: folder.to_owned(), stored })
    }

    pub fn get(&self, name: &str) -> Result<&Stored> {
        self.stored.get(name).ok_or_else(|| Error::file(&self.folder, format!("tensor `{name}` is missing")))
    }

    /// Checks that a tensor has a type that can be read, and the shape that `authority` expects.
    pub fn check(&self, name: &str, shape: &[usize], authority: &str) -> Result<()> {
        let tensor = self.get(name)?;
        let cause = if !matches!(tensor.dtype, Dtype::BF16 | Dtype::F16 | Dtype::F32) {
            format!("tensor `{name}` is {}, which is not implemented; use BF16, F16 or F32", tensor.dtype)
        } else if tensor.shape != shape {
            format!("tensor `{name}` has shape {:?}, but {authority} needs {shape:?}", tensor.shape)
        } else {
            return Ok(());
        };
        Err(Error::file(&tensor.file, cause))
    }

    /// A checked tensor as words in `format`, which must hold it exactly.
    pub fn words(&self, name: &str, format: Format) -> Result<Vec<u32>> {
        let tensor = self.get(name)?;
        Ok(match (tensor.dtype, format) {
            (Dtype::BF16, Format::Bf16) | (Dtype::F32, Format::F32) => tensor.read(format.per_word())?,
            (Dtype::BF16, Format::F32) => widen(tensor.read(1)?, |bits| bf16::from_bits(bits).to_f32()),
            (Dtype::F16, Format::F32) => widen(tensor.read(1)?, |bits| f16::from_bits(bits).to_f32()),
            (dtype, _) => return Err(Error::file(&tensor.file, format!("`{name}` is {dtype}, not {format:?}"))),
        })
    }

    pub fn values(&self, name: &str) -> Result<Vec<f32>> {
        Ok(self.words(name, Format::F32)?.into_iter().map(f32::from_bits).collect())
    }
}

impl Stored {
    fn read<T: bytemuck::Pod>(&self, values_each: usize) -> Result<Vec<T>> {
        const { assert!(cfg!(target_endian = "little"), "safetensors files are little-endian") };
        let mut data = vec![T::zeroed(); self.shape.iter().product::<usize>() / values_each];
        let mut read = || {
            let mut file = File::open(&self.file)?;
            file.seek(SeekFrom::Start(self.start))?;
            file.read_exact(bytemuck::cast_slice_mut(&mut data))
        };
        read().map_err(|e| Error::file(&self.file, e))?;
        Ok(data)
    }
}

fn widen(halves: Vec<u16>, to_f32: impl Fn(u16) -> f32) -> Vec<u32> {
    halves.into_iter().map(|bits| to_f32(bits).to_bits()).collect()
}

/// Where the data starts, and what it holds.
fn read_header(path: &Path) -> std::result::Result<(u64, Metadata), Box<dyn std::error::Error>> {
    let mut file = File::open(path)?;
    let size = file.metadata()?.len();
    let mut length = [0; 8];
    let length = file.read_exact(&mut length).map_or(u64::MAX, |()| u64::from_le_bytes(length));
    if length > LARGEST_HEADER.min(size) {
        return Err("this is not a safetensors file (a Git LFS pointer, perhaps)".into());
    }
    let mut header = vec![0; length as usize];
    file.read_exact(&mut header)?;
    let header: Metadata = serde_json::from_slice(&header)?;
    let described = (8 + length).saturating_add(header.data_len() as u64);
    if described != size {
        return Err(format!("the file has {size} bytes, but its header describes {described}").into());
    }
    Ok((8 + length, header))
}
