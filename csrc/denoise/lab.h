// sRGB and CIE Lab under D65, both on scales of 0 to 255: L · 2.55, a + 128 and b + 128.
#pragma once

#include "core/array.h"
#include "core/math.h"
#include "denoise/powers.h"

namespace warpbox {

// Below this, Lab's cube root gives way to a line.
constexpr float kLabKnee = 6.0F / 29;
constexpr float kLabSlope = 1 / (3 * kLabKnee * kLabKnee);
constexpr float kLabIntercept = 4.0F / 29;
constexpr float kWhiteX = 0.950456F;
constexpr float kWhiteZ = 1.088754F;

template <class V>
WARPBOX_INLINE V light_from_level(V level) {
  const V unit = level * (1.0F / 255);
  return unit > 0.04045F ? power((unit + 0.055F) * (1 / 1.055F), 2.4F) : unit * (1 / 12.92F);
}

template <class V>
WARPBOX_INLINE V level_from_light(V light) {
  const V knee = splat<V>(0.0031308F);
  return (light > knee ? power(max(light, knee), 1 / 2.4F) * 1.055F - 0.055F : light * 12.92F) *
         255;
}

template <class V>
WARPBOX_INLINE V lab_root(V light) {
  const V knee = splat<V>(kLabKnee * kLabKnee * kLabKnee);
  return light > knee ? power(max(light, knee), 1.0F / 3) : light * kLabSlope + kLabIntercept;
}

template <class V>
WARPBOX_INLINE V lab_cube(V root) {
  return root > kLabKnee ? root * root * root : (root - kLabIntercept) * (1 / kLabSlope);
}

template <class V>
WARPBOX_INLINE Array<V, 3> lab_from_bgr(const Array<V, 3>& bgr) {
  const V blue = light_from_level(bgr[0]);
  const V green = light_from_level(bgr[1]);
  const V red = light_from_level(bgr[2]);
  const V x = lab_root((red * 0.412453F + green * 0.357580F + blue * 0.180423F) * (1 / kWhiteX));
  const V y = lab_root(red * 0.212671F + green * 0.715160F + blue * 0.072169F);
  const V z = lab_root((red * 0.019334F + green * 0.119193F + blue * 0.950227F) * (1 / kWhiteZ));
  return {(y * 116 - 16) * 2.55F, (x - y) * 500 + 128, (y - z) * 200 + 128};
}

template <class V>
WARPBOX_INLINE Array<V, 3> bgr_from_lab(const Array<V, 3>& lab) {
  const V root = (lab[0] * (1 / 2.55F) + 16) * (1.0F / 116);
  const V x = lab_cube(root + (lab[1] - 128) * (1.0F / 500)) * kWhiteX;
  const V y = lab_cube(root);
  const V z = lab_cube(root - (lab[2] - 128) * (1.0F / 200)) * kWhiteZ;
  return {level_from_light(x * 0.055648F - y * 0.204043F + z * 1.057311F),
          level_from_light(y * 1.875991F - x * 0.969256F + z * 0.041556F),
          level_from_light(x * 3.240479F - y * 1.537150F - z * 0.498535F)};
}

}  // namespace warpbox
