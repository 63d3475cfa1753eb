# The C++ libraries. The build installs them by itself (cmake/fetch.py), so conda is not needed.
# Builds are pinned because newer ones may need a newer C++ runtime than GCC 12's.
name: bitwright
channels:
  - conda-forge
dependencies:
  - cli11 ==2.7.2 h54a6638_1
  - flatbuffers ==25.12.19 h54a6638_0
  - fmt ==12.2.0 h76c4fd7_1
  - gtest ==1.17.0 h84d6215_1
  - libabseil ==20260526.0 cxx17_h0dc7533_3
  - libgcc ==16.2.0 ha9f2e26_7 # Only for libquadmath, which OpenBLAS's libgfortran needs.
  - libhwy ==1.4.0 h57c4cff_2
  - libjpeg-turbo ==3.2.0 hb03c661_1
  - libonnx ==1.22.0 hd8ccbc4_2
  - libpng ==1.6.59 h922cc85_0
  - libprotobuf ==7.35.1 h622638d_3
  - nlohmann_json ==3.12.0 h54a6638_2
  - onnxruntime-cpp ==1.24.2 hc421db2_0_cpu # Only for its headers.
  - openblas ==0.3.34 pthreads_h299a788_2
  - zlib ==1.3.2 h25fd6f3_3
