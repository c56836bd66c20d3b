//! Choosing a device, and opening it.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::str::FromStr;
use std::sync::{Mutex, PoisonError};

use candle_core::{DType, Tensor};

use crate::error::{Error, Result, contain};

const VARIABLE: &str = "COMMONWEAL_DEVICE";

/// Where a model runs and trains. It is written `cpu`, `cuda:N`, `metal:N` or `candle-cpu`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Device {
    /// The processor, on this crate's own kernels.
    Cpu,
    /// An NVIDIA GPU, counted from 0. It needs the `cuda` feature.
    Cuda(usize),
    /// An Apple GPU, counted from 0. It needs the `metal` feature.
    Metal(usize),
    /// The code for GPUs, on the processor. It is slow, and is there to test that code.
    CandleCpu,
}

impl Device {
    const OF_THIS_BUILD: Self = match (cfg!(feature = "cuda"), cfg!(feature = "metal")) {
        (true, _) => Self::Cuda(0),
        (_, true) => Self::Metal(0),
        _ => Self::Cpu,
    };

    /// The one that `COMMONWEAL_DEVICE` names. Without that, the first GPU in a build for GPUs, and else the CPU.
    pub fn chosen() -> Result<Self> {
        match std::env::var_os(VARIABLE).filter(|name| !name.is_empty()) {
            Some(name) => name.to_string_lossy().parse(),
            None => Ok(Self::OF_THIS_BUILD),
        }
    }

    /// Candle's handle, of which a process has one for each device, since tensors of two handles do not mix.
    pub(crate) fn open(self) -> Result<candle_core::Device> {
        static OPEN: Mutex<BTreeMap<Device, candle_core::Device>> = Mutex::new(BTreeMap::new());
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(device) = open.get(&self) {
            return Ok(device.clone());
        }
        // Candle panics at the number of an Apple GPU that is not there.
        let connected = contain("looking for it", || Ok(self.connect())).unwrap_or_else(|panic| Err(panic.to_string()));
        let device = connected.map_err(|cause| Error::Device {
            name: self.to_string(),
            cause: format!("{cause}. {VARIABLE}=cpu runs on the processor"),
        })?;
        if self != Self::Cpu || Self::OF_THIS_BUILD != Self::Cpu {
            let product = product_name(&device).map(|name| format!(" ({name})")).unwrap_or_default();
            eprintln!("local models run on {self}{product}");
        }
        Ok(open.entry(self).or_insert(device).clone())
    }

    fn connect(self) -> std::result::Result<candle_core::Device, String> {
        let lacks = |feature| Err(format!("this program was built without `--features {feature}`"));
        let device = match self {
            Self::Cpu | Self::CandleCpu => return Ok(candle_core::Device::Cpu),
            Self::Cuda(_) if !cfg!(feature = "cuda") => return lacks("cuda"),
            Self::Metal(_) if !cfg!(feature = "metal") => return lacks("metal"),
            // Candle's usual stream is another in each thread, and nothing would order the work of two threads.
            Self::Cuda(ordinal) => candle_core::Device::new_cuda_with_stream(ordinal),
            Self::Metal(ordinal) => candle_core::Device::new_metal(ordinal),
        };
        // What follows an error's first line is a backtrace.
        let explain = |what: &str, error: candle_core::Error| {
            format!("{what}: {}", error.to_string().lines().next().unwrap_or(""))
        };
        let device = device.map_err(|error| explain("there is no such GPU, or its driver does not work", error))?;
        // Kernels are loaded on first use, which should not be after minutes of loading weights.
        let trial = || Tensor::new(&[1f32], &device)?.to_dtype(DType::BF16)?.to_dtype(DType::F32)?.to_vec1::<f32>();
        trial().map_err(|error| explain("the GPU has no bf16, or this build is for another GPU or driver", error))?;
        Ok(device)
    }
}

fn product_name(_device: &candle_core::Device) -> Option<String> {
    #[cfg(feature = "cuda")]
    if let candle_core::Device::Cuda(gpu) = _device {
        return gpu.cuda_stream().context().name().ok();
    }
    #[cfg(feature = "metal")]
    if let candle_core::Device::Metal(gpu) = _device {
        return Some(gpu.metal_device().architecture_name());
    }
    None
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let plain = name.trim().to_lowercase();
        let (kind, ordinal) = plain.split_once(':').unwrap_or((&plain, "0"));
        match (kind, ordinal.parse::<u8>()) {
            ("cpu", Ok(0)) => Ok(Self::Cpu),
            ("candle-cpu", Ok(0)) => Ok(Self::CandleCpu),
            ("cuda", Ok(ordinal)) => Ok(Self::Cuda(ordinal.into())),
            ("metal", Ok(ordinal)) => Ok(Self::Metal(ordinal.into())),
            _ => Err(Error::Device {
                name: name.into(),
                cause: format!("{VARIABLE} must be cpu, cuda, cuda:N, metal, metal:N or candle-cpu"),
            }),
        }
    }
}

impl Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => f.write_str("cpu"),
            Self::Cuda(ordinal) => write!(f, "cuda:{ordinal}"),
            Self::Metal(ordinal) => write!(f, "metal:{ordinal}"),
            Self::CandleCpu => f.write_str("candle-cpu"),
        }
    }
}
