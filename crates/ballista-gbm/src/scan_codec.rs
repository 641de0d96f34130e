//! Encodes a scan of CSV, JSON, Excel or Arrow files for an executor. All other nodes are left to an inner codec.

use std::sync::Arc;

use ballista_core::serde::BallistaPhysicalExtensionCodec;
use datafusion::common::exec_datafusion_err;
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion_proto::physical_plan::from_proto::{parse_protobuf_file_scan_config, parse_table_schema_from_proto};
use datafusion_proto::physical_plan::to_proto::serialize_file_scan_config;
use datafusion_proto::physical_plan::{
    PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf::FileScanExecConf;
use gbm_files::FormatSource;
use prost::Message;

/// The prefix of an encoded scan. No Protocol Buffers message begins with a zero byte.
const SCAN_PREFIX: &[u8] = b"\0scan";

#[derive(Debug)]
pub struct ScanCodec(Arc<dyn PhysicalExtensionCodec>);

impl ScanCodec {
    /// Wraps `inner`, or Ballista's codec if that is `None`.
    pub fn wrapping(inner: Option<Arc<dyn PhysicalExtensionCodec>>) -> Self {
        Self(inner.unwrap_or_else(|| Arc::new(BallistaPhysicalExtensionCodec::default())))
    }
}

impl PhysicalExtensionCodec for ScanCodec {
    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        out: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let scan =
            node.downcast_ref::<DataSourceExec>().and_then(|scan| scan.downcast_to_file_source::<FormatSource>());
        let Some((scan, source)) = scan else { return self.0.try_encode(node, out, converter) };
        out.extend(SCAN_PREFIX);
        out.extend(serialize_file_scan_config(scan, self, converter)?.encode_length_delimited_to_vec());
        out.extend(source.to_bytes(scan)?);
        Ok(())
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        task: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let Some(mut bytes) = bytes.strip_prefix(SCAN_PREFIX) else {
            return self.0.try_decode(bytes, inputs, task, converter);
        };
        let scan = FileScanExecConf::decode_length_delimited(&mut bytes);
        let scan = scan.map_err(|cause| exec_datafusion_err!("a scan cannot be decoded: {cause}"))?;
        let source = Arc::new(FormatSource::from_bytes(bytes, parse_table_schema_from_proto(&scan)?)?);
        let scan =
            parse_protobuf_file_scan_config(&scan, &PhysicalPlanDecodeContext::new(task, self), converter, source)?;
        Ok(DataSourceExec::from_data_source(scan))
    }
}
