//! The code for GPUs, against PyTorch and against the CPU's kernels. In a build for a GPU it runs there.

use super::*;

fn locate(family: &str) -> Checkpoint {
    let device = Some(Device::chosen().unwrap()).filter(|device| *device != Device::Cpu);
    Checkpoint::locate_on(&format!("fixtures/{family}"), device.unwrap_or(Device::CandleCpu)).unwrap()
}

fn start(family: &str, format: Option<Format>, dropout: f32) -> (TensorNetwork, Adapters) {
    let base = locate(family);
    let training = Training { from: Some(base.folder().join("adapter")), ..Training::new("") };
    let (adapters, _) = training.first_adapters(&base).unwrap();
    (TensorNetwork::load(&base, format.unwrap_or(base.format), &adapters, 150, dropout).unwrap(), adapters)
}

#[test]
fn every_gradient_matches_pytorch_in_every_family() {
    for family in FAMILIES {
        let stored = (locate(family).format == Format::Bf16).then_some((None, 0.1));
        for (format, tolerance) in [(Some(Format::F32), 2e-4)].into_iter().chain(stored) {
            let (network, mut adapters) = start(family, format, 0.0);
            network.learn_all(&mut adapters, &[(NO_DROPOUT, &sequence(0))], Some(1.0 / 149.0)).unwrap();
            let gradients = tensors(&adapters, |matrix| &matrix.gradient);
            assert_match(family, "expected_gradients.safetensors", gradients, tolerance);
        }
    }
}

#[test]
fn with_dropout_the_gradient_is_the_slope_of_the_loss_and_masks_keep_the_mean() {
    let (dropout, (network, mut adapters)) = (Dropout { rate: 0.3, key: 5 }, start("olmo2", None, 0.3));
    let batch = [(dropout, &Sequence::whole(sequence(0).tokens[..60].to_vec()))];
    let loss = network.learn_all(&mut adapters, &batch, Some(1.0)).unwrap();
    assert!((loss - network.learn_all(&mut adapters, &[(NO_DROPOUT, batch[0].1)], None).unwrap()).abs() > 0.01);
    let slope = optimiser::gradient_norm(&mut adapters, arithmetic(&locate("olmo2")));
    let mut loss_after_moving = |distance: f64| {
        for lora::Parameter { values, gradient, .. } in
            adapters.iter_mut().flatten().flatten().flat_map(Lora::parameters)
        {
            values
                .iter_mut()
                .zip(gradient)
                .for_each(|(value, gradient)| *value += *gradient * (distance / slope) as f32);
        }
        network.learn_all(&mut adapters, &batch, None).unwrap()
    };
    let measured = (loss_after_moving(0.005) - loss_after_moving(-0.01)) / 0.01;
    assert!((measured / slope - 1.0).abs() < 0.005, "{measured} against {slope}");

    let input = candle_core::Tensor::zeros(100_001, candle_core::DType::F32, &candle_core::Device::Cpu).unwrap();
    let [one, other] = [0, 1].map(|part| network.mask(dropout.for_part(part), &input).unwrap().unwrap());
    let mean = |values: candle_core::Tensor| values.mean_all().unwrap().to_scalar::<f32>().unwrap();
    assert!((mean((&one * other).unwrap()) - 1.0).abs() < 0.015 && (mean(one) - 1.0).abs() < 0.01);
}

#[test]
fn a_stopped_and_resumed_training_on_chats_and_documents_follows_the_cpu() {
    let (mut training, folder) = training_on(&[CHAT, DOCUMENT, CHAT, DOCUMENT].join("\n"));
    (training.validation, training.recipe.dropout, training.recipe.epochs) = (Some(training.data.clone()), 0.0, 2);
    // The one with a chat template, made exact.
    let [cpu, other] =
        [Checkpoint::locate_on("fixtures/llama", Device::Cpu).unwrap(), locate("llama")].map(|mut base| {
            base.format = Format::F32;
            let out = folder.path().join(base.device().to_string());
            let stop =
                |history: &History| if history.losses.is_empty() { go_on(history) } else { ControlFlow::Break(()) };
            assert_eq!(training.run(&base, &out, stop).unwrap().losses.len(), 1);
            let history = training.run(&base, &out, go_on).unwrap();
            Adapter::load(&out, &base).unwrap();
            Vec::from_iter(history.losses.into_iter().chain(history.validation.into_iter().map(|(_, loss)| loss)))
        });
    assert!(cpu.len() == other.len() && cpu.len() > 6, "{cpu:?}");
    assert!(cpu.iter().zip(&other).all(|(cpu, other)| (cpu - other).abs() < 1e-3), "{cpu:?} against {other:?}");
}
