//! Times a kernel without any of Envelope's specialisation, to show what that buys.

use crate::evaluate::{answer, axes, stored};
use crate::{Outcome, matrix, vector};
use envelope_rt::nalgebra::DMatrix;
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::device::{CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_GPU, Device, get_all_devices};
use opencl3::kernel::{ExecuteKernel, Kernel};
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE};
use opencl3::program::Program;
use opencl3::types::CL_BLOCKING;
use serde_json::Value;
use std::time::Instant;

pub fn run(job: &Value) -> Outcome<Value> {
    let x = matrix(&job["x"])?;
    let y = vector(&job["y"])?;
    let precision = matrix(&job["precision"])?;
    let points = stored(&axes(job)?);
    let (count, coefficients) = points.shape();
    let devices =
        [get_all_devices(CL_DEVICE_TYPE_GPU)?, get_all_devices(CL_DEVICE_TYPE_ALL)?].concat();
    let device = Device::new(*devices.first().ok_or("there is no OpenCL device")?);
    let context = Context::from_device(&device)?;
    let queue = CommandQueue::create_default(&context, 0)?;
    let options = format!("-D LINK_{}", job["link"].as_str().unwrap_or_default());
    let program =
        Program::create_and_build_from_source(&context, include_str!("plain.cl"), &options)?;
    let kernel = Kernel::create(&program, "plain")?;

    let upload = |numbers: &[f64]| -> Outcome<Buffer<f64>> {
        // SAFETY: no host pointer is given, and the write blocks.
        unsafe {
            let mut buffer =
                Buffer::create(&context, CL_MEM_READ_WRITE, numbers.len(), std::ptr::null_mut())?;
            queue.enqueue_write_buffer(&mut buffer, CL_BLOCKING, 0, numbers, &[])?;
            Ok(buffer)
        }
    };
    let mut results = DMatrix::zeros(count, coefficients + 1);
    let inputs = [upload(x.as_slice())?, upload(y.as_slice())?, upload(precision.as_slice())?];
    let on_device = upload(points.as_slice())?;
    let outputs = upload(results.as_slice())?;
    let mut times = Vec::new();
    for _ in 0..4 {
        let start = Instant::now();
        let mut call = ExecuteKernel::new(&kernel);
        // SAFETY: the arguments follow the kernel's signature, and surplus work items do nothing.
        unsafe {
            call.set_arg(&inputs[0]).set_arg(&inputs[1]).set_arg(&inputs[2]);
            call.set_arg(&(x.nrows() as i32)).set_arg(&(coefficients as i32));
            call.set_arg(&on_device).set_arg(&(count as i32)).set_arg(&outputs);
            call.set_global_work_size(count.next_multiple_of(128)).set_local_work_size(128);
            call.enqueue_nd_range(&queue)?.wait()?;
        }
        times.push(start.elapsed());
    }
    // SAFETY: the read blocks, and the buffer has the matrix's size.
    unsafe { queue.enqueue_read_buffer(&outputs, CL_BLOCKING, 0, results.as_mut_slice(), &[])? };
    answer(job, &device.name()?, &times[1..], |j| results.row(j).iter().copied().collect())
}
