package demo

import (
	"bytes"
	"image"
	"image/color"
	"image/png"
	"math"
)

// cups draws the demo's one picture, so that no photograph need be shipped.
func cups() []byte {
	const width, height, rim, shelf, radius = 960, 540, 250, 380, 115
	wall, wood := color.RGBA{0xe8, 0xdf, 0xcf, 0xff}, color.RGBA{0x9c, 0x77, 0x55, 0xff}
	glazes := []color.RGBA{{0x4f, 0x85, 0x70, 0xff}, {0xfb, 0xf6, 0xea, 0xff}, {0xb9, 0x5f, 0x3f, 0xff}}
	picture := image.NewPaletted(image.Rect(0, 0, width, height), color.Palette{wall, wood, glazes[0], glazes[1], glazes[2]})
	for y := range height {
		for x := range width {
			cup := x / (width / len(glazes))
			across, down := math.Abs(float64(x-200-280*cup)), float64(y-rim)
			bowl, foot := down >= 0 && math.Hypot(across, down) < radius, down >= 0 && across < radius/3
			switch {
			case y >= shelf && y < shelf+30:
				picture.SetColorIndex(x, y, 1)
			case y < shelf && (bowl || foot):
				picture.SetColorIndex(x, y, uint8(2+cup))
			}
		}
	}
	var file bytes.Buffer
	_ = png.Encode(&file, picture) // A buffer takes every write.
	return file.Bytes()
}
